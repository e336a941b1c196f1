"""The figures that are compared, each with the noise that it is known to have."""

import math
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from runvitals.analysis.comparison import history, stretches
from runvitals.analysis.comparison.history import RunHistory
from runvitals.analysis.comparison.noise import Change, drift, judged, margin_of_error
from runvitals.analysis.comparison.stretches import Stretch, joined
from runvitals.analysis.devices import DeviceSummary
from runvitals.analysis.node import NodeSummary
from runvitals.analysis.phases import PhaseSummary

IN_COMMON = "common_"  # before a peak's name: up to the last step that both runs reached

# What differs from run to run, and no spread within one shows: clock speed, layout, caches.
_TIME_SHARE, _CPU_SHARE, _START_SECONDS = 0.05, 0.1, 0.5
_MEMORY_SHARE, _MEMORY_BYTES = 0.03, 8 << 20
_ESTIMATE_SHARE = 0.2  # of a phase's time, where not all its changes were recorded
_MOST_DRIFT = 0.25  # of a peak
_LEAST_CORES, _LEAST_UTILISATION = 0.05, 0.05
_LIBRARY_BYTES = 256 << 20  # a job's share of mapped libraries depends on who else maps them
_WAIT_ERROR = 0.25  # of the time lost to other programs
_ROUGH = 0.5  # a margin of this share of a figure cannot show that it stayed the same
_FEW_SAMPLES = 3

_Pair = list[float | None]
_Rate = Callable[[RunHistory, Stretch], float | None]


class Figures:
    def __init__(self, before: RunHistory, after: RunHistory) -> None:
        self.runs = before, after
        self.longer = stretches.longer_run(before, after)
        self.common_steps = stretches.common_steps(before, after)
        self._by_step = stretches.by_step(before, after)
        files = self._of_nodes(lambda node: node.peak_file_bytes, max)
        self._libraries = min(abs((files[1] or 0) - (files[0] or 0)), _LIBRARY_BYTES)
        self._drift = drift(*self._each(_lowest, self._by_step or stretches.by_time(*self.runs)))
        # Programs that take a job's cores also slow them, through the caches that they share.
        self._crowding = min(max(before.lost_share, after.lost_share), _ROUGH)
        # The spread of the steps carries over to the totals that those steps are part of.
        margin = self._margin(_own_step_seconds, self._by_step) if self._by_step else math.inf
        means = [_step_seconds(before, joined(each)) for each in self._by_step]
        self._spread = margin / max(means) if math.isfinite(margin) and max(means) else 0

    def changes(self) -> list[Change]:
        """The change in each figure that either run has."""
        found = [*self._times(), *self._memory(), *self._cpu(), *self._gpu(), *self._phases()]
        return [each for each in found if (each.before, each.after) != (None, None)]

    def _times(self) -> Iterator[Change]:
        yield self._seconds("duration_seconds", [run.report.duration_seconds for run in self.runs])
        if self._by_step:
            spans = map(joined, self._by_step)
            lost = [r.lost_seconds(*x[:2]) / x.steps for r, x in zip(self.runs, spans, strict=True)]
            yield self._rate("step_seconds", _step_seconds, self._by_step, _TIME_SHARE, lost=lost)
        else:
            own = (stretches.by_step(run, run) for run in self.runs)
            pair = [_step_seconds(self.runs[0], joined(each[0])) if each else None for each in own]
            yield judged("step_seconds", pair[0], pair[1])

    def _memory(self) -> Iterator[Change]:
        totals = self._of_nodes(lambda node: node.peak_memory_bytes, max)
        yield from self._peaks("peak_memory_bytes", history.MEMORY, totals, self._libraries)
        held = self._of_nodes(lambda node: node.peak_unreclaimable_bytes, max)
        yield from self._peaks("peak_unreclaimable_bytes", history.HELD, held)

    def _cpu(self) -> Iterator[Change]:
        seconds = self._of_nodes(lambda node: node.cpu_seconds, sum)
        margin = (self._crowding + min(self._spread, _ROUGH)) * _larger(seconds)
        yield self._total(_judged("cpu_seconds", seconds, _CPU_SHARE, _START_SECONDS, margin))
        if self._by_step and self.longer:
            least = _START_SECONDS / joined(self._by_step[0]).steps  # the samples miss the marks
            share = _CPU_SHARE + self._crowding
            yield self._rate("step_cpu_seconds", _step_cpu, self._by_step, share, least)
        yield self._mean("mean_cpu_cores", RunHistory.cores, _LEAST_CORES)

    def _gpu(self) -> Iterator[Change]:
        own = self._of_devices(lambda device: device.peak_job_memory_bytes, max)
        reserved = self._of_devices(lambda device: device.peak_reserved_bytes, max)
        active = self._of_devices(lambda device: device.peak_active_bytes, max)
        yield from self._peaks("peak_gpu_memory_bytes", history.JOB_GPU_MEMORY, own)
        yield from self._peaks("peak_gpu_reserved_bytes", history.RESERVED, reserved)
        yield from self._peaks("peak_gpu_active_bytes", history.ACTIVE, active)
        if None in own:
            whole = self._of_devices(lambda device: device.peak_memory_bytes, max)
            yield from self._peaks("peak_gpu_used_bytes", history.ALL_GPU_MEMORY, whole)
        yield self._mean("mean_gpu_utilisation_ratio", RunHistory.utilisation, _LEAST_UTILISATION)
        joules = self._of_devices(lambda device: device.energy_joules, sum)
        noise = (_CPU_SHARE + self._spread) * _larger(joules)
        yield self._total(judged("gpu_energy_joules", joules[0], joules[1], noise))

    def _phases(self) -> Iterator[Change]:
        phases = [{each.name: each for each in run.report.phases} for run in self.runs]
        for name in phases[0] | phases[1]:
            pair = [each.get(name) for each in phases]
            is_estimate = any(each and each.is_estimate for each in pair)
            seconds: _Pair = [each.seconds if each else None for each in pair]
            time = self._seconds("phase_seconds", seconds, _ESTIMATE_SHARE * is_estimate)
            yield replace(time, phase=name, is_estimate=is_estimate)
            yield replace(self._phase_peak(pair), phase=name)

    def _phase_peak(self, phases: list[PhaseSummary | None]) -> Change:
        """The change in a phase's peak. Samples may miss a brief one, which adds to the doubt."""
        peaks: _Pair = [each.peak_memory_bytes if each else None for each in phases]
        lower = int((peaks[1] or 0) < (peaks[0] or 0))
        run, phase, unseen = self.runs[lower], phases[lower], 0.0
        if phase and phase.seconds < run.interval_seconds * _FEW_SAMPLES:
            unseen = max(0, (run.report.peak_memory_bytes or 0) - (peaks[lower] or 0))
        return self._peak("phase_peak_memory_bytes", peaks, self._libraries, doubt=unseen)

    def _seconds(self, figure: str, pair: _Pair, share: float = 0) -> Change:
        """The change in the time of a run or a phase, which may have had most of the waits."""
        lost = []
        for run, seconds in zip(self.runs, pair, strict=True):
            waits, cpu = run.lost_seconds(0, run.seconds), run.rise(history.CPU, 0, run.seconds)
            busy = min(run.seconds, waits + (cpu or 0))
            lost.append(waits and waits * min(1, (seconds or 0) / busy))
        margin = min(self._spread, _ROUGH) * _larger(pair)
        floor = _TIME_SHARE + share, _START_SECONDS
        return self._total(_judged(figure, pair, *floor, margin, lost))

    def _mean(
        self, figure: str, mean: Callable[[RunHistory, float, float], float | None], least: float
    ) -> Change:
        def rate(run: RunHistory, stretch: Stretch) -> float | None:
            return mean(run, stretch.start, stretch.end)

        parts = (self.longer and self._by_step) or stretches.by_time(*self.runs)
        # A run that waits for a core does less in each second.
        lost = []
        for run, whole in zip(self.runs, map(joined, parts), strict=True):
            waits = run.lost_seconds(whole.start, whole.end)
            lost.append(-(rate(run, whole) or 0) * waits / (whole.seconds - waits or 1))
        change = self._rate(figure, rate, parts, _CPU_SHARE, lost=lost, least=least)
        if self.longer and not self._by_step and change.verdict not in ("same", "unknown"):
            change.verdict = "unequal_length"
        return change

    def _rate(
        self,
        figure: str,
        rate: _Rate,
        parts: list[list[Stretch]],
        share: float,
        least: float = 0,
        lost: Iterable[float] = (0, 0),
    ) -> Change:
        pair = [rate(run, joined(own)) for run, own in zip(self.runs, parts, strict=True)]
        margin = self._margin(_own_step_seconds if rate is _step_seconds else rate, parts)
        return _judged(figure, pair, share, least, margin, lost)

    def _margin(self, rate: _Rate, parts: list[list[Stretch]]) -> float:
        return margin_of_error(*self._each(rate, parts))

    def _each(self, rate: _Rate, parts: list[list[Stretch]]) -> list[list[float]]:
        """For each run, its values in the stretches for which both runs have one."""
        before, after = self.runs
        pairs = [(rate(before, a), rate(after, b)) for a, b in zip(*parts, strict=True)]
        known = [(a, b) for a, b in pairs if a is not None and b is not None]
        return [[a for a, _ in known], [b for _, b in known]]

    def _peaks(self, figure: str, series: str, pair: _Pair, noise: float = 0) -> Iterator[Change]:
        """The change in a peak, and if the runs' lengths differ, in that of their common steps."""
        is_of_the_host = series in (history.MEMORY, history.HELD)
        yield (whole := self._peak(figure, pair, noise, is_of_the_host))
        if self.longer and self.common_steps and whole.verdict != "unknown":
            ends = [(run, run.steps.at(self.common_steps[1])) for run in self.runs]
            # The sample after that step may have seen later steps, or the shorter run's last save.
            late = [run.level(series, -1, t) for run, t in ends]
            early = [run.level(series, -1, t - run.interval_seconds) for run, t in ends]
            doubt = max((a or 0) - (b or 0) for a, b in zip(late, early, strict=True))
            yield self._peak(IN_COMMON + figure, early, noise, is_of_the_host, doubt)

    def _peak(
        self, figure: str, pair: _Pair, noise: float, is_of_the_host: bool = True, doubt: float = 0
    ) -> Change:
        nodes = [run.report.nodes * is_of_the_host for run in self.runs]
        highest = [
            max(each, key=lambda node: node.peak_memory_bytes or 0, default=NodeSummary(""))
            for each in nodes
        ]
        lower, higher = highest if (pair[0] or 0) < (pair[1] or 0) else highest[::-1]
        noise += max(_MEMORY_SHARE * _larger(pair), _MEMORY_BYTES)
        noise += min(self._drift, _MOST_DRIFT * _larger(pair)) * is_of_the_host
        doubt += lower.peak_margins[1] + higher.peak_margins[0]
        is_rough = lower.peak_memory_is_uncertain or higher.peak_memory_is_uncertain
        change = judged(figure, pair[0], pair[1], noise, doubt, is_rough=is_rough)
        is_fair = figure.startswith(IN_COMMON) or change.verdict == "same"
        return change if is_fair else self._total(change)

    def _total(self, change: Change) -> Change:
        """Mark a total that is higher in the longer run, since length alone may explain that."""
        rise = (change.after or 0) - (change.before or 0)
        is_alike = change.size < 1 + _TIME_SHARE or abs(rise) < _START_SECONDS  # or unknown
        if self.longer == ("after" if rise > 0 else "before") and not is_alike:
            change.verdict = "unequal_length"
        return change

    def _of_nodes(
        self, read: Callable[[NodeSummary], float | None], combine: Callable[[list[float]], float]
    ) -> _Pair:
        return [_combined(map(read, run.report.nodes), combine) for run in self.runs]

    def _of_devices(
        self, read: Callable[[DeviceSummary], float | None], combine: Callable[[list[float]], float]
    ) -> _Pair:
        devices = (
            [each for node in run.report.nodes for each in node.devices] for run in self.runs
        )
        return [_combined(map(read, each), combine) for each in devices]


def _combined(
    values: Iterable[float | None], combine: Callable[[list[float]], float]
) -> float | None:
    """A sum with a part missing is unknown."""
    every = list(values)
    known = [each for each in every if each is not None]
    return combine(known) if known and (combine is max or known == every) else None


def _larger(pair: _Pair) -> float:
    return max(each or 0 for each in pair)


def _judged(
    figure: str,
    pair: _Pair,
    share: float,
    least: float,
    margin: float,
    lost: Iterable[float] = (0, 0),
) -> Change:
    """Judge a change in a time or a rate. `share` and `least` are the floor of the noise.

    `lost` is what other programs added to each figure, and the rest is the job's own. More
    work waits more, so a doubt that is large beside the job's own part could hide a doubling.
    """
    before, after = lost
    own = (pair[0] or 0) - before, (pair[1] or 0) - after
    extra = after - before if (pair[1] or 0) > (pair[0] or 0) else before - after
    noise = max(share * max(own), least) + max(0, extra)
    doubt = margin + _WAIT_ERROR * max(abs(before), abs(after))
    return judged(figure, pair[0], pair[1], noise, doubt, is_rough=doubt > _ROUGH * min(own))


def _step_seconds(_: RunHistory, stretch: Stretch) -> float:
    return stretch.seconds / stretch.steps


def _own_step_seconds(run: RunHistory, stretch: Stretch) -> float:
    """Without the waits for other programs, which count as noise by themselves."""
    return (stretch.seconds - run.lost_seconds(stretch.start, stretch.end)) / stretch.steps


def _lowest(run: RunHistory, stretch: Stretch) -> float | None:
    return run.level(history.SAMPLED, stretch.start, stretch.end, min)


def _step_cpu(run: RunHistory, stretch: Stretch) -> float | None:
    seconds = run.rise(history.CPU, stretch.start, stretch.end)
    return None if seconds is None else seconds / stretch.steps
