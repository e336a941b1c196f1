"""Whether steps became slower for good, and from which one."""

import math
import statistics
from itertools import accumulate, pairwise
from typing import NamedTuple

from runvitals.recording.rollup import Loop, Milestone, Stretch

_LEAST_RATIO = 1.25
_LEAST_PARTS, _LEAST_PARTS_A_SIDE, _LEAST_STEPS_A_SIDE = 12, 4, 20
_BEYOND_NOISE = 4  # times the usual change from one part to the next
_AT_PACE = 0.85  # the share of a side's steps that must be at that side's pace
# A gradual rise is traced back to its start along a line through these shares of its height.
_FOOT, _HALF_WAY = 0.1, 0.5


class Part(NamedTuple):
    """The steps between two milestones, without pauses."""

    start: Milestone
    end: Milestone
    steps: float
    step_seconds: float


class Slowing(NamedTuple):
    before: list[Part]
    after: list[Part]  # up to the latest step
    seconds_before: float  # for a step
    seconds_after: float  # in the end, if it is gradual
    foot: Milestone | None = None  # where it began, if it is gradual

    @property
    def is_gradual(self) -> bool:
        return self.foot is not None

    @property
    def ratio(self) -> float:
        return self.seconds_after / self.seconds_before

    @property
    def lost_seconds(self) -> float:
        paces = ((part.steps, min(part.step_seconds, self.seconds_after)) for part in self.after)
        return sum(steps * (seconds - self.seconds_before) for steps, seconds in paces)

    @property
    def onset(self) -> tuple[int, float]:
        """The step at which it began, and its time.

        Within the parts on either side of the change, it is placed by how slow each was.
        """
        last, first = self.before[-1], self.after[0]
        if self.foot or last.start.restarts != first.end.restarts:
            step = (self.foot or first.start).step
            return step.step, step.t

        def slow_share(part: Part) -> float:
            rise = self.seconds_after - self.seconds_before
            return min(1, max(0, (part.step_seconds - self.seconds_before) / rise))

        steps = first.steps * (1 - slow_share(first)) - last.steps * slow_share(last)
        seconds = steps * (self.seconds_before if steps > 0 else self.seconds_after)
        a, b = last.end.step, first.start.step  # the same, unless a pause lies between them
        return round((a.step + b.step) / 2 + steps), (a.t + b.t) / 2 + seconds


def find_slowing(loop: Loop) -> Slowing | None:
    parts = [
        Part(a, b, stretch.steps, stretch.step_seconds)
        for a, b in pairwise(loop.milestones)
        if _has_a_pace(stretch := b.steady - a.steady)
    ]
    if len(parts) < _LEAST_PARTS:
        return None
    width = max(_LEAST_PARTS_A_SIDE, len(parts) // 16)
    fast = min(_usual(parts[n : n + width]) for n in range(len(parts) - width))
    slow = _usual(parts[-width:])
    middle = math.sqrt(fast * slow)
    change = _change_point(parts, middle)
    warm_up = next(n for n, part in enumerate(parts) if part.step_seconds <= middle * 1.001)
    before, after = parts[warm_up:change], parts[change:]
    # What was as slow for long at the start, or now and then since, is a cycle of the job's own.
    if not (_is_enough(before) and _is_enough(after)) or _steps(parts[:warm_up]) > _steps(before):
        return None
    if _slow_share(before, middle) > 1 - _AT_PACE or _slow_share(after, middle) < _AT_PACE:
        return None
    found = Slowing(before, after, _usual(before), _usual(after))
    # If under half of the rise comes at the change point, it is gradual.
    if _usual(after[:width]) / _usual(before[-width:]) < math.sqrt(slow / fast):
        low, half = (_change_point(parts, fast + (slow - fast) * x) for x in (_FOOT, _HALF_WAY))
        foot = min(change, round(low - (half - low) * _FOOT / (_HALF_WAY - _FOOT)))
        cut = max(foot, warm_up + _LEAST_PARTS_A_SIDE)
        before, start = parts[warm_up:cut], parts[foot if foot > warm_up + width else warm_up].start
        found = Slowing(before, parts[cut:], _usual(before), slow, start)
    changes = (abs(math.log(b.step_seconds / a.step_seconds)) for a, b in pairwise(parts))
    least = max(math.log(_LEAST_RATIO), statistics.median(changes) * _BEYOND_NOISE)
    return found if math.log(found.ratio) >= least else None


def _change_point(parts: list[Part], level: float) -> int:
    """Where to cut, so that the most parts are below the level before and above it after."""
    votes = [0, *accumulate(1 if part.step_seconds > level else -1 for part in parts)]
    return votes.index(min(votes))


def _usual(parts: list[Part]) -> float:
    """The time of the median step. A part with a short pause in it has few steps."""
    ordered = sorted(parts, key=lambda part: part.step_seconds)
    counts, half = accumulate(part.steps for part in ordered), _steps(parts) / 2
    return next(part.step_seconds for part, n in zip(ordered, counts, strict=True) if n >= half)


def _slow_share(parts: list[Part], level: float) -> float:
    return _steps([part for part in parts if part.step_seconds > level]) / _steps(parts)


def _steps(parts: list[Part]) -> float:
    return sum(part.steps for part in parts)


def _is_enough(parts: list[Part]) -> bool:
    return len(parts) >= _LEAST_PARTS_A_SIDE and _steps(parts) >= _LEAST_STEPS_A_SIDE


def _has_a_pace(stretch: Stretch) -> bool:
    return stretch.steps > 0 and stretch.seconds > 0
