"""One run's steps and series on one clock, so that any stretch of it can be measured.

They are read from frames, because a roll-up's 128 milestones are too coarse to pair the steps of
two runs.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from runvitals.analysis.report import Report
from runvitals.recording.events import Step
from runvitals.recording.fold.steps import LEAP
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay

MEMORY, HELD = "job.memory.peak_bytes", "held bytes"
CPU, WAITED, BUSY = (f"job.cpu.{name}_seconds" for name in ("used", "waited", "busy"))
SAMPLED = "sampled bytes"  # like HELD, without mapped files, but also without spikes
MEASURED = "measured bytes"  # like MEMORY, but 0 where that is an estimate
JOB_GPU_MEMORY, RESERVED = "memory.job_bytes", "allocator.peak_reserved_bytes"
ACTIVE, ALL_GPU_MEMORY = "allocator.peak_active_bytes", "memory.used_bytes"

_GPU_BUSY, _GPU_READ = "busy seconds", "seconds with a reading"
_POINTS = 1000  # of each series, however long the run
_MOST_RESTARTS = 0.25  # of the marks; with more, whole epochs may have passed between two


class Series:
    """Points with a rising `x`, thinned as they are added, and interpolated between."""

    def __init__(self) -> None:
        self.x: list[float] = []
        self.y: list[float] = []

    def add(self, x: float, y: float, width: float = 0, *, keep_highest: bool = False) -> None:
        """Add a point. It replaces the latest, if that is under `width` after the one before."""
        if len(self.x) > 1 and self.x[-1] - self.x[-2] < width:
            self.x[-1], self.y[-1] = x, max(y, self.y[-1]) if keep_highest else y
        elif not self.x or x > self.x[-1]:
            self.x.append(x)
            self.y.append(y)

    def at(self, x: float) -> float:
        index = bisect.bisect(self.x, x)
        if index in (0, len(self.x)):
            return self.y[max(0, index - 1)]
        (x0, x1), (y0, y1) = self.x[index - 1 : index + 1], self.y[index - 1 : index + 1]
        return y0 + (y1 - y0) * (x - x0) / (x1 - x0)

    def rise(self, start: float, end: float) -> float:
        return max(0, self.at(end) - self.at(start))

    def between(self, start: float, end: float) -> list[float]:
        """The values in a span, and the next after it, as a sample covers the time before it."""
        first = bisect.bisect(self.x, start)
        return self.y[first : bisect.bisect_left(self.x, end) + 1]


class RunHistory:
    """Times are seconds since the run began."""

    def __init__(
        self, report: Report, replays: Mapping[Stream, Replay], folder: str, *, is_chosen: bool
    ) -> None:
        """`is_chosen` is false if the folder has several runs, and the user named none."""
        self.is_chosen = is_chosen
        self.report, self.folder, self.streams = report, folder, list(replays)
        self.seconds = report.duration_seconds or 0
        self.interval_seconds = max((s.header.interval_seconds for s in replays), default=1)
        self._width = self.seconds / _POINTS
        self._devices = {(node.node, each.id) for node in report.nodes for each in node.devices}
        # By name, then by the node or device, and then by the stream that saw a part of it.
        self._series: dict[str, dict[object, dict[Stream, Series]]] = {}
        marks: dict[tuple[Stream, int], Series] = defaultdict(Series)
        if not report.unmeasured or report.unmeasured.is_partial:
            for stream, replay in replays.items():
                self._read(stream, replay.frames, marks)
        longest = max(marks.values(), key=lambda each: each.x[-1] - each.x[0], default=Series())
        self.steps, self.steps_start_again = _times_by_step(longest)

    def level(
        self, name: str, start: float, end: float, pick: Callable[[list[float]], float] = max
    ) -> float | None:
        """The highest value, or what `pick` chooses, on the node or device where that is most."""
        totals = []
        for parts in self._series.get(name, {}).values():
            known = [pick(ys) for each in parts.values() if (ys := each.between(start, end))]
            totals += [(max if name == ALL_GPU_MEMORY else sum)(known)] if known else []
        return max(totals, default=None)

    def rise(self, name: str, start: float, end: float) -> float | None:
        """How much a counter rose, on all nodes or devices together."""
        rises = [self._rises(name, owner, start, end) for owner in self._series.get(name, {})]
        return sum(map(sum, rises)) if rises else None

    def sample_times(self) -> list[float]:
        """The times of the samples of the stream that has most."""
        parts = (each for node in self._series.get(MEMORY, {}).values() for each in node.values())
        return max((each.x for each in parts), key=len, default=[])

    def cores(self, start: float, end: float) -> float | None:
        seconds = self.rise(CPU, start, end)
        return seconds / (end - start) if seconds is not None and end > start else None

    def utilisation(self, start: float, end: float) -> float | None:
        """The mean of its GPUs, over the time in which they could be read."""
        busy, read = (self.rise(name, start, end) for name in (_GPU_BUSY, _GPU_READ))
        return busy / read if busy is not None and read else None

    def lost_seconds(self, start: float, end: float) -> float:
        """About how long other programs kept it waiting for a core, where it waited most."""
        lost = [0.0]
        for node in self._series.get(WAITED, {}):
            waited, used, busy = (self._rises(n, node, start, end) for n in (WAITED, CPU, BUSY))
            share = sum(waited) / (sum(waited) + sum(used) or 1)
            lost.append(min(max(waited), share * (end - start), max(busy, default=0) - sum(used)))
        return max(lost)

    @property
    def lost_share(self) -> float:
        """`lost_seconds` of the whole run, as a share of it."""
        return self.lost_seconds(0, self.seconds) / (self.seconds or 1)

    def _rises(self, name: str, owner: object, start: float, end: float) -> list[float]:
        return [
            each.rise(start, end) for each in self._series.get(name, {}).get(owner, {}).values()
        ]

    def _read(
        self, stream: Stream, frames: Iterable[Frame], marks: dict[tuple[Stream, int], Series]
    ) -> None:
        node, offset = stream.header.node, stream.header.time - (self.report.start_time or 0)

        def series(name: str, owner: object) -> Series:
            parts = self._series.setdefault(name, {}).setdefault(owner, {})
            return parts.get(stream) or parts.setdefault(stream, Series())

        files, previous = 0.0, offset
        for frame in frames:
            for event in frame.events:
                if isinstance(event, Step):
                    marks[stream, event.pid].add(event.t + offset, event.step, self._width)
            if frame.time is None:
                continue
            t, metrics = frame.t + offset, frame.metrics
            for name in metrics.keys() & {CPU, WAITED, BUSY}:
                if stream.header.mode == "run" and frame.t == stream.rollup.first_t:
                    series(name, node).add(offset, 0)  # there, counters start with the job
                series(name, node).add(t, metrics[name], self._width)
            if (held := metrics.get("job.memory.unreclaimable_bytes")) is not None:
                files = metrics.get("job.memory.used_bytes", held) - held
            if (used := metrics.get("job.memory.used_bytes")) is not None:
                series(SAMPLED, node).add(t, used - files, self._width)
            if MEMORY in metrics:
                peak = metrics[MEMORY]
                measured = 0 if metrics.get("job.memory.estimated") else peak
                for name, value in [(MEMORY, peak), (HELD, peak - files), (MEASURED, measured)]:
                    series(name, node).add(t, value, self._width, keep_highest=True)
            for device, figures in frame.devices:
                if (owner := (node, device.uuid)) not in self._devices:
                    continue
                for name in figures.keys() & {JOB_GPU_MEMORY, RESERVED, ACTIVE, ALL_GPU_MEMORY}:
                    series(name, owner).add(t, figures[name], self._width, keep_highest=True)
                if (share := figures.get("utilisation_ratio")) is not None:
                    for name, part in [(_GPU_BUSY, share), (_GPU_READ, 1)]:
                        if not (total := series(name, owner)).x:
                            total.add(previous, 0)
                        total.add(t, total.y[-1] + part * (t - previous), self._width)
            previous = t


def _times_by_step(marks: Series) -> tuple[Series, bool]:
    """The time of each step, and whether the steps started again, as they may in each epoch.

    They are counted on across a restart, at the pace so far.
    """
    if len(marks.x) > 2:  # a job may mark step 0, and then resume from a checkpoint
        (a, b, c), (first, second, third) = marks.x[:3], marks.y[:3]
        if third > second and (second - first) / (b - a) > LEAP * (third - second) / (c - b):
            del marks.x[0], marks.y[0]
    times, restarts, offset = Series(), 0, 0.0
    for index, (t, step) in enumerate(zip(marks.x, marks.y, strict=True)):
        if index and step < marks.y[index - 1]:
            pace = (times.x[-1] - times.x[0]) / (times.y[-1] - times.y[0] or 1)
            offset = times.x[-1] + max(1, round(pace * (t - times.y[-1]))) - step
            restarts += 1
        times.add(step + offset, t)
    return (Series() if restarts > len(marks.x) * _MOST_RESTARTS else times), restarts > 0
