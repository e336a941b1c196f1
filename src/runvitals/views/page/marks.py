"""What is marked on the time axis: findings, deaths that matter, and phases."""

import time
from typing import Any

from runvitals.analysis.events import Death
from runvitals.analysis.report import Report
from runvitals.analysis.rules import RULES
from runvitals.analysis.timeline import Timeline
from runvitals.analysis.wording import describe, elapsed
from runvitals.core.text import printable
from runvitals.recording.events import Phase
from runvitals.recording.stream import Stream

Json = dict[str, Any]  # as the page's scripts read it
Intervals = list[list[float]]
_Thread = tuple[str, int, int]  # its stream, its PID and its own id

_LABELS = {rule.kind: rule.label or rule.kind.replace("_", " ") for rule in RULES}
_MOST_NAMES, _MOST_LANES = 200, 8
_OTHERS = "other phases"


def finding_marks(report: Report, start_time: float) -> list[Json]:
    return [
        {
            "number": number,
            "node": printable(finding.node),
            "severity": finding.severity,
            "label": _LABELS[finding.kind],
            "start": _elapsed(finding.start_time, start_time),
            "end": _elapsed(finding.end_time, start_time),
        }
        for number, finding in enumerate(report.findings, 1)
    ]


def death_marks(streams: list[Stream], start_time: float) -> list[Json]:
    """Deaths in an incident, and the main process's. Children that the job ends are left out."""
    timeline = Timeline(streams, time.time())
    return [
        {
            "t": _elapsed(death.time, start_time),
            "when": elapsed(death.case, death.t),  # in the words of its finding
            "node": printable(death.case.node),
            "step": death.step,
            "label": printable(f"{describe([death.life])} {_how(death)}"),
        }
        for death in timeline.select(Death)
        if (death in timeline.incident_of or death.role == "main") and not death.is_unexplained
    ]


def _how(death: Death) -> str:
    return f"died by {death.signal}" if death.signal else f"exited with {death.exit_code}"


def _elapsed(moment: float | None, start_time: float) -> float | None:
    return None if moment is None else round(moment - start_time, 3)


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
