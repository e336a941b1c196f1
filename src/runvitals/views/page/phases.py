"""When the job was in each phase, and the lanes in which that is drawn."""

from runvitals.recording.events import Phase

Intervals = list[list[float]]
_Thread = tuple[str, int, int]  # its stream, its PID and its own id
_MOST_NAMES, _MOST_LANES = 200, 8
_OTHERS = "other phases"


class PhaseIntervals:
    """When any process of a node was in each phase."""

    def __init__(self, resolution_seconds: float) -> None:
        """Intervals of one phase that are closer than the resolution are merged."""
        self.resolution = resolution_seconds
        self._open: dict[_Thread, tuple[str, float]] = {}
        self.intervals: dict[str, Intervals] = {}

    def follow(self, stream: str, phase: Phase, offset: float) -> None:
        self._enter((stream, phase.pid, phase.thread), phase.name, phase.t + offset)

    def leave(self, stream: str, t: float, pid: int | None = None) -> None:
        """Ends the phases of one process, or of all in the stream."""
        for thread in [key for key in self._open if key[0] == stream and pid in (None, key[1])]:
            self._enter(thread, "", t)

    def _enter(self, thread: _Thread, name: str, t: float) -> None:
        """An empty name only ends the phase that the thread was in."""
        if left := self._open.pop(thread, None):
            self.add(self.intervals[left[0]], left[1], max(t, left[1]))
        if name:
            name = name if name in self.intervals or len(self.intervals) < _MOST_NAMES else _OTHERS
            self.intervals.setdefault(name, [])
            self._open[thread] = name, t

    def add(self, intervals: Intervals, start: float, end: float) -> None:
        last = intervals[-1] if intervals else None
        if last and start <= last[1] + self.resolution and end >= last[0] - self.resolution:
            last[:] = min(last[0], start), max(last[1], end)
        else:
            intervals.append([start, end])


def phase_lanes(nodes: list[PhaseIntervals], wanted: list[str | None]) -> dict[str, Intervals]:
    """In order of appearance. If some must share a lane, the `wanted` are the last to do so."""
    names = list(dict.fromkeys(name for node in nodes for name in node.intervals))
    own = sorted(names, key=lambda name: name not in wanted)
    own = own[: _MOST_LANES - (len(names) > _MOST_LANES)]
    intervals = sorted(
        (start, end, name if name in own else _OTHERS)
        for node in nodes
        for name, times in node.intervals.items()
        for start, end in times
    )
    lanes: dict[str, Intervals] = {}
    for start, end, lane in intervals:
        nodes[0].add(lanes.setdefault(lane, []), round(start, 3), round(end, 3))
    return lanes
