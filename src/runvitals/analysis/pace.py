"""How fast a run takes its steps, and so how long the rest of them will take."""

import statistics
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from runvitals.recording.events import Step
from runvitals.recording.format import Deadline
from runvitals.recording.rollup import Rollup

_PARTS = 4  # the first is the warm-up
_LEAST_STEPS = 20
# Of the time from the first step to the deadline, this much is watched before judging it.
_WATCHED_SHARE, _WATCHED_SHARE_OF_FEW_STEPS = 0.1, 0.25
_LEAST_WATCHED_SECONDS, _MOST_WATCHED_SECONDS = 3, 900
_SUDDENLY_FASTER, _STEADILY_FASTER = 0.8, 0.98  # ratios of step times that show a warm-up
_DOUBT = 1.05  # times the time that is left, which the remaining steps must exceed


class _Part(NamedTuple):
    seconds: float
    steps: float

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps


class _Pace(NamedTuple):
    first: Step
    last: Step
    total: int
    parts: list[_Part]  # of about equally many steps, in order, without the warm-up


class Overrun(NamedTuple):
    step: int  # that will have been reached at the deadline
    total: int
    late_seconds: float  # by which the last step will miss it


def seconds_to_finish(rollup: Rollup) -> float | None:
    """The further time that the run needs after its last step, pauses included."""
    if (pace := _pace_of(rollup)) is None:
        return None
    seconds, steps = map(sum, zip(*pace.parts, strict=True))
    return float((pace.total - pace.last.step) * seconds / steps)


def find_overrun(rollup: Rollup, deadline_t: float) -> Overrun | None:
    """How late the run will be, if even its fastest stretch is too slow for the deadline."""
    if (pace := _pace_of(rollup)) is None or not _has_settled(pace, deadline_t):
        return None
    steps_left, seconds_left = pace.total - pace.last.step, deadline_t - pace.last.t
    each = [part.step_seconds for part in pace.parts]
    if seconds_left <= 0 or steps_left * min(each) <= seconds_left * _DOUBT:
        return None
    usual = statistics.median(each)
    reached = pace.last.step + int(seconds_left / usual)
    return Overrun(reached, pace.total, steps_left * usual - seconds_left)


def deadline_of(rollups: Iterable[Rollup]) -> Deadline | None:
    """The job's deadline. Only a stream that asked squeue knows whether it was extended."""
    known = (rollup.deadline for rollup in rollups if rollup.deadline)
    return max(known, key=lambda each: (each.source == "squeue", each.time), default=None)


def seconds_left(rollups: Iterable[Rollup], now: float) -> float | None:
    deadline = deadline_of(rollups)
    return round(deadline.time - now) if deadline and deadline.time > now else None


def _has_settled(pace: _Pace, deadline_t: float) -> bool:
    """Whether the pace was watched for long enough, and is no longer getting faster."""
    allowed = deadline_t - pace.first.t
    if pace.last.step - pace.first.step < _LEAST_STEPS:
        wanted = allowed * _WATCHED_SHARE_OF_FEW_STEPS
    else:
        wanted = min(allowed * _WATCHED_SHARE, _MOST_WATCHED_SECONDS)
    each = [part.step_seconds for part in pace.parts]
    if pace.last.t - pace.first.t < max(wanted, _LEAST_WATCHED_SECONDS) or len(each) < _PARTS - 1:
        return False
    is_warming_up = all(after < before * _STEADILY_FASTER for before, after in pairwise(each))
    return not is_warming_up and each[-1] >= min(each[:-1]) * _SUDDENLY_FASTER


def _pace_of(rollup: Rollup) -> _Pace | None:
    """The pace since the first step seen, so that a resumed run gets no credit for earlier ones."""
    loops = [
        (progress.first_step, last, last.total)
        for progress in rollup.history.progress.values()
        if progress.first_step and (last := progress.last_step) and last.total
    ]
    if not loops or not (trace := rollup.history.traces.get("step")):
        return None
    first, last, total = max(loops, key=lambda loop: loop[1].t)
    if not first.step < last.step <= total or last.t <= first.t:
        return None
    points = [(each.t, each.low) for each in trace.points if first.t < each.t < last.t]
    bounds: list[tuple[float, float]] = [(first.t, first.step)]
    for index in range(1, _PARTS):
        step = first.step + (last.step - first.step) * index / _PARTS
        t, below = bounds[-1]
        later = [point for point in points if point[0] > t and below < point[1] < last.step]
        bounds += sorted(later, key=lambda point: abs(point[1] - step))[:1]
    parts = [_Part(b[0] - a[0], b[1] - a[1]) for a, b in pairwise([*bounds, (last.t, last.step)])]
    return _Pace(first, last, total, parts[1:] or parts)
