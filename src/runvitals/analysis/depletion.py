"""Whether the room under a limit is being used up steadily, and how long the rest will last.

Unlike a trend, it allows for a few large steps, as checkpoints make, and for a series that has a
point only when it changes. The live warnings and the findings share it.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

from runvitals.recording.series import Trace

_LEAST_SECONDS = 5
_SHORTER = 0.85  # the length of each window that is tried, as a share of the one before
_LEAST_OF_A_PART = 0.4  # of an even share of the fall, which each part of a window must have
_REGAINED = 0.25  # of the fall; if more has come back, the room is not running out
_NOTABLE = 0.01  # of the fall, for a step to count as one
_LATE = 1.5  # times the longest pause between earlier steps, after which the fall has stopped
_IMMINENT = 3  # the fall so far must be this many times the room that is left


class Depletion(NamedTuple):
    start: float
    end: float
    fall: float
    room: float

    @property
    def per_second(self) -> float:
        return self.fall / (self.end - self.start)

    @property
    def seconds_left(self) -> float:
        return self.room / self.per_second


def find_depletion(room: Trace, end: float, parts: int, shortest: float = 0) -> Depletion | None:
    """The longest fall up to `end` that reached a new low in each of its `parts`.

    `shortest` is the least share of the series that this time may be.
    """
    whole = seconds = end - room.points[0].t if room.points else 0
    while seconds >= max(_LEAST_SECONDS, whole * shortest):
        if found := _in_window(room, end - seconds, end, parts):
            return found
        seconds *= _SHORTER
    return None


def find_imminent(room: Trace, now: float) -> Depletion | None:
    """A fall that has used up most of the room. Until then, a download looks like any leak."""
    if not room.points or room.points[-1].low * (_IMMINENT + 1) > max(p.high for p in room.points):
        return None
    found = find_depletion(room, now, parts=3)
    return found if found and found.fall >= found.room * _IMMINENT else None


def low_at(trace: Trace, t: float) -> float:
    """The low of the trace's last point up to `t`, or else of its first."""
    return next((p.low for p in reversed(trace.points) if p.t <= t), trace.points[0].low)


def _in_window(room: Trace, start: float, end: float, parts: int) -> Depletion | None:
    points = [(start, low_at(room, start))]
    points += [(point.t, point.low) for point in room.points if start < point.t <= end]
    times, lows = [t for t, _ in points], list(accumulate((low for _, low in points), min))
    fall, left = lows[0] - lows[-1], points[-1][1]
    if fall <= 0 or left - lows[-1] > fall * _REGAINED:
        return None
    falls, steps, last_step = [0.0] * parts, [start], lows[0]
    for t, (before, low) in zip(times[1:], pairwise(lows), strict=True):
        falls[min(parts - 1, int((t - start) / (end - start) * parts))] += before - low
        if last_step - low >= fall * _NOTABLE:
            steps.append(t)
            last_step = low
    if min(falls) < fall / parts * _LEAST_OF_A_PART:
        return None
    longest_pause = max(later - earlier for earlier, later in pairwise(steps))
    has_stopped = end - steps[-1] > longest_pause * _LATE + 1
    return None if has_stopped else Depletion(start, end, fall, left)
