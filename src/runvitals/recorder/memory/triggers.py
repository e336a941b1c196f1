"""Tells from a roll-up which processes are worth a walk, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.memory.copying import find_copying
from runvitals.analysis.trend import (
    DEVICE_MEASURES,
    Trend,
    find_device_trend,
    find_memory_trend,
    part_between,
    rate_between,
)
from runvitals.recorder.memory.allocators import possible_users
from runvitals.recording.rollup import Rollup
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream
from runvitals.sampling.sample import Sample
from runvitals.sources.allocators import TorchReports

_MOST_PROCESSES = 2  # for each memory; those that grow alike have one cause
_BESIDE_THE_FASTEST = 0.25
# The rules judge a whole run. A walk has to come before its end, so it takes less to ask for one.
_EAGERNESS = 0.5
_YOUNG_SECONDS, _RECENT_SECONDS = 150, (12, 24)  # start-up is still a large part of such a run
_SOON_SECONDS, _SOON_SAMPLES = 15, 4
_LEAST_FALL_BYTES = 4 << 20


class Rise(NamedTuple):
    """Of the job's memory on the host, or on one device."""

    pids: list[int]
    seconds: float  # for which it has lasted
    room: float | None = None  # given if it is about to be used up


class Triggers:
    def __init__(self) -> None:
        self._on_devices: dict[int, int] = {}  # torch's bytes, by PID
        self._copied = 0.0  # when that was last judged

    def note(self, sample: Sample, reports: TorchReports) -> None:
        if reports:
            fresh: dict[int, int] = {}
            for pid, allocation in reports:
                fresh[pid] = fresh.get(pid, 0) + allocation.active_bytes
            known = self._on_devices | fresh
            self._on_devices = {p.pid: known[p.pid] for p in sample.processes if p.pid in known}

    def steady(self, sample: Sample, rollup: Rollup, ready_t: float) -> Iterator[Rise]:
        """Growth since the end of start-up that a rule would find if it went on."""
        has_troughs = "job.memory.floor_bytes" in rollup.spans
        trends = (
            find_memory_trend(part, has_troughs=has_troughs, scale=_EAGERNESS)
            for part in _parts(rollup.history.traces.get("own"), ready_t)
        )
        if trend := _current(trends, rollup.t):
            yield Rise(_fastest(rollup, trend.start), trend.seconds)
        for uuid, used, _ in _devices(rollup):
            trends = (find_device_trend(part, scale=_EAGERNESS) for part in _parts(used, ready_t))
            if trend := _current(trends, rollup.t):
                yield Rise(self._largest_on(uuid, sample), trend.seconds)

    def urgent(self, sample: Sample, rollup: Rollup) -> Iterator[Rise]:
        """Growth that will reach a limit too soon to wait for a trend."""
        traces = rollup.history.traces
        used, room = traces.get("job.memory.used_bytes"), traces.get("job.memory.headroom_bytes")
        if used and room and (seconds := _rush_seconds(used, room)):
            yield Rise(_fastest(rollup, rollup.t - seconds), seconds, room.points[-1].low)
        for uuid, used, room in _devices(rollup):
            if room and (seconds := _rush_seconds(used, room)):
                yield Rise(self._largest_on(uuid, sample), seconds, room.points[-1].low)

    def copied_parents(self, sample: Sample, stream: Stream) -> list[int]:
        """A walk of a worker would copy yet more, and its parent has the same objects."""
        copied = sample.metrics.get("job.memory.copied_bytes", 0)
        if copied <= self._copied * 1.1:
            return []
        copying = find_copying(stream)
        # The rule believes a height only once a second sample has it.
        points = stream.rollup.history.traces.get("job.memory.copied_bytes", Trace()).points
        self._copied = min((point.high for point in points[-2:]), default=0)
        parents = (life.process.parent_pid for life in copying.copiers) if copying else ()
        return sorted(set(filter(None, parents)))[:1]

    def _largest_on(self, uuid: str, sample: Sample) -> list[int]:
        listed = {pid for card in sample.devices if card.id == uuid for pid in card.processes or ()}
        users = possible_users(sample)
        users = [process for process in users if process.pid in listed] or users
        sizes = {p.pid: self._on_devices.get(p.pid, p.device_memory_bytes or 0) for p in users}
        return (_leaders(sizes) or list(sizes))[:_MOST_PROCESSES]


def _parts(trace: Trace | None, start: float) -> Iterator[Trace]:
    """All of it from `start` and, while that is short, its last moments."""
    if trace and (trace := part_between(trace, start)).points:
        yield trace
        end = trace.points[-1].t
        for seconds in _RECENT_SECONDS if end - start < _YOUNG_SECONDS else ():
            if end - trace.points[0].t > seconds:
                yield part_between(trace, end - seconds)


def _current(trends: Iterator[Trend | None], now: float) -> Trend | None:
    """A device's series stops when its figures do, and so keeps its last trend."""
    return next((each for each in trends if each and now - each.end < each.seconds / 2), None)


def _devices(rollup: Rollup) -> Iterator[tuple[str, Trace, Trace | None]]:
    """Each one's id, with the series of what the job has on it and of what is free."""
    for life in rollup.devices.values():
        if used := next(filter(None, map(life.traces.get, DEVICE_MEASURES)), None):
            yield life.device.uuid, used, life.traces.get("memory.free_bytes")


def _rush_seconds(used: Trace, room: Trace) -> float | None:
    """How long it took to rise twice running, to a new height, if the room will soon be gone."""
    if len(used.points) < 3 or not room.points:
        return None
    first, middle, last = used.points[-3:]
    rise, seconds = last.low - first.low, last.t - first.t
    is_rising = min(middle.low - first.low, last.low - middle.low) > max(rise / 8, 0)
    if not is_rising or rise < _LEAST_FALL_BYTES or room.points[-1].t > last.t + seconds:
        return None
    if room.points[-1].low / rise * seconds > max(_SOON_SECONDS, _SOON_SAMPLES * seconds / 2):
        return None
    return seconds if middle.low > max(point.high for point in used.points[:-2]) else None


def _fastest(rollup: Rollup, since: float) -> list[int]:
    """A trainer may leak beside workers that grow faster, so another role goes before a twin."""
    rates, roles = {}, {}
    for life in rollup.lives.values():
        if not life.exited and (held := life.traces.get("held_kib")):
            # Late in a run a process has a row only now and then, so the window is widened.
            start = min(since, held.points[-2:][0].t)
            rates[life.process.pid] = rate_between(held, start, rollup.t) or 0
            roles[life.process.pid] = life.process.role
    pids = _leaders(rates)
    pids[1:] = sorted(pids[1:], key=lambda pid: roles[pid] == roles[pids[0]])
    return pids[:_MOST_PROCESSES]


def _leaders(figures: dict[int, float] | dict[int, int]) -> list[int]:
    """Among those near the top, by age, so that the same ones are asked each time."""
    top = max(figures.values(), default=0)
    near = [pid for pid, each in figures.items() if each > 0 and each >= top * _BESIDE_THE_FASTEST]
    return sorted(near, key=lambda pid: figures[pid] < top * 0.7)
