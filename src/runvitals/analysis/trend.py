"""Whether a series is still rising at its end, and how fast.

It goes by the floor of the series, the lowest value in each fifth of a window, so a sawtooth of any
size hides no leak and is none. Start-up is left behind by trying ever shorter windows.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.recording.series import Point, Trace

_PARTS = 5
_WINDOWS = (0.9, 0.8, 0.7, 0.6, 0.5)  # shares of the run, each ending at its end
_LEAST_RUN_SECONDS, _LEAST_WINDOW_SECONDS, _LEAST_POINTS = 10, 6, 7
_LEAST_LATE_SECONDS = 60  # for growth that began in the second half
_START_UP = 0.25  # of the run, in which a passing peak says nothing of what follows
_EXACT, _MISFIT = 0.02, 0.12  # of the rise, by which a floor may be off an exact line, and any
# Of the rise, the least by which a fit's last floor is above its first, which is 3 parts away.
_LEAST_CLIMB = (_PARTS - 2) / _PARTS - 2 * _MISFIT - 0.01
_SLOWING = 0.7  # the least that the later rate may be of the earlier
_LEVELLED = 0.08  # of the rise, by which the end may be under the line
_STILL_SHARE = 0.25  # of the window; a series that stands still for so long has levelled off
WINDING_DOWN_SECONDS, _SLOW_EXIT_SECONDS = 3, 10
_SINGLE_SAMPLES = 16  # the last points of a trace are not yet merged
_FLAT = 0.97  # a value within this ratio of another is at the same level
_LEAST_HOST_BYTES, _LEAST_DEVICE_BYTES, _LEAST_SHARE = 16 << 20, 32 << 20, 0.03
# Where torch says what its tensors hold, that goes first: the growth of its cache is no leak.
DEVICE_MEASURES = ("allocator.active_bytes", "memory.job_bytes")


class Trend(NamedTuple):
    start: float
    end: float
    per_second: float
    level: float  # of the floor, at the end
    swing: float  # how far above the floor the series goes
    is_late: bool = False

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def rise(self) -> float:
        return self.per_second * self.seconds


def find_trend(
    trace: Trace, least_rise: float, least_share: float = 0, *, has_troughs: bool = False
) -> Trend | None:
    """A steady rise of at least `least_rise`, and of `least_share` of the level.

    Unless the series has the troughs that lie between samples, a sawtooth can drift against the
    samples by about one step of the series, and the rise must be more than that.
    """
    points = trace.points
    points = _before_a_slow_exit(points) or _before_winding_down(points)
    if len(points) < _LEAST_POINTS or points[-1].t - points[0].start < _LEAST_RUN_SECONDS:
        return None
    if not has_troughs:
        steps = (abs(b.low - a.low) for a, b in itertools.pairwise(points[-_SINGLE_SAMPLES:]))
        least_rise = max(least_rise, 2 * statistics.median(steps))
    times, lows = [point.t for point in points], [point.low for point in points]
    end, length = times[-1], times[-1] - points[0].start
    least_floor = min(lows) + least_rise * _LEAST_CLIMB

    def may_fit(share: float) -> bool:
        """A cheap test that spares nearly all fits, as a job may have thousands of processes."""
        last_part = lows[bisect.bisect(times, end - share * length / (_PARTS + 0.01)) :]
        return min(last_part, default=least_floor) >= least_floor

    if lows[-1] < least_floor:
        return None
    # Growth that began in the second half is looked for in ever shorter windows.
    late = itertools.takewhile(
        lambda share: share * length >= _LEAST_LATE_SECONDS, (0.4 * 0.75**n for n in range(99))
    )
    for shares, is_late in [(_WINDOWS, False), *(([share], True) for share in late)]:
        fits = [
            (max(misfit, _EXACT), trend)  # of those that fit exactly, the longest wins
            for share in filter(may_fit, shares)
            for misfit, trend in _fit(points, end - share * length)
            if trend.rise >= max(least_rise, trend.level * least_share)
        ]
        if fits:
            return min(fits)[1]._replace(is_late=is_late)
    return None


def find_memory_trend(trace: Trace, *, has_troughs: bool, scale: float = 1) -> Trend | None:
    """The trend of a job's memory on the host. `scale` multiplies the least rise that counts."""
    least = _LEAST_HOST_BYTES * scale, _LEAST_SHARE * scale
    return find_trend(trace, *least, has_troughs=has_troughs)


def find_device_trend(trace: Trace, *, scale: float = 1) -> Trend | None:
    return find_trend(trace, _LEAST_DEVICE_BYTES * scale, _LEAST_SHARE * scale)


def is_flat(trace: Trace | None) -> bool:
    """Whether it kept to one level in the second half of a run that was long enough to tell."""
    points = _before_winding_down(trace.points) if trace else []
    if len(points) < _LEAST_POINTS or points[-1].t < _LEAST_RUN_SECONDS:
        return False
    later = [point for point in points if point.t >= points[-1].t / 2]
    is_seen = later[0].t < points[-1].t * 0.75  # a recorder may have stalled for most of it
    return is_seen and min(p.low for p in later) >= max(p.high for p in later) * _FLAT


def part_between(trace: Trace, start: float, end: float = math.inf) -> Trace:
    return Trace([point for point in trace.points if start <= point.t <= end])


def rate_between(trace: Trace, start: float, end: float) -> float | None:
    """The rate from the trace's lowest point in the first third to its lowest in the last."""
    points = part_between(trace, start, end).points
    if len(points) < 2 or points[-1].t <= points[0].t:
        return None
    third = (points[-1].t - points[0].t) / 3
    early = _lowest([point for point in points if point.t <= points[0].t + third])
    late = _lowest([point for point in points if point.t >= points[-1].t - third])
    return _slope(early, late)


def _before_a_slow_exit(points: list[Point]) -> list[Point] | None:
    """The points before a slow exit, in which half of the memory goes and none comes back."""
    if not points:
        return None
    before = _before_winding_down(points, min(_SLOW_EXIT_SECONDS, points[-1].t / 4))
    after, left = points[len(before) :], points[-1].low
    if after and left <= before[-1].high / 2 and left * _FLAT <= _lowest(after).low:
        return before
    return None


def _before_winding_down(points: list[Point], seconds: float = 0) -> list[Point]:
    """The points before the last moments, in which a job lets go of its memory."""
    if not points:
        return []
    end = points[-1].t
    grace = max(seconds, WINDING_DOWN_SECONDS, end / 50)
    last = [index for index, point in enumerate(points) if point.t >= end - grace]
    highest = max(points[index].high for index in last)
    near = min(highest, highest * _FLAT)  # a difference of two estimates can be below 0
    return points[: max(index for index in last if points[index].high >= near) + 1]


def _fit(points: list[Point], start: float) -> Iterator[tuple[float, Trend]]:
    """The trend from `start` on, if there is one, with how far its floors are off the line."""
    end = points[-1].t
    window = [point for point in points if point.t >= start]
    if end - start < _LEAST_WINDOW_SECONDS or len(window) < _LEAST_POINTS:
        return
    parts: list[list[Point]] = [[] for _ in range(_PARTS)]
    for point in window:
        parts[min(_PARTS - 1, int((point.t - start) / (end - start) * _PARTS))].append(point)
    if not all(parts):
        return
    floors = list(map(_lowest, parts))
    rate = _median_slope(floors)
    if (rise := rate * (end - start)) <= 0:
        return
    at_end = [point.low + rate * (end - point.t) for point in floors]
    level = statistics.median(at_end)
    misfit = max(abs(each - level) for each in at_end) / rise
    highest = max(point.high for point in window)
    start_up_end = points[0].start + (end - points[0].start) * _START_UP
    earlier = (point.high for point in points if start_up_end <= point.start and point.t < start)
    lately = [point for point in window if point.t >= end - (end - start) * _STILL_SHARE]
    movement = max(point.high for point in lately) - _lowest(lately).low
    if (
        misfit <= _MISFIT
        and movement > rise * _EXACT
        and _median_slope(floors[2:]) >= _median_slope(floors[:3]) * _SLOWING
        and points[-1].high >= level - rise * _LEVELLED
        and highest >= max(earlier, default=0) + rise / 4  # else it is a slow sawtooth
    ):
        swing = max(0, max(point.high for point in parts[-1]) - level)
        yield misfit, Trend(start, end, rate, level, swing)


def _lowest(points: list[Point]) -> Point:
    return min(points, key=lambda point: point.low)


def _slope(early: Point, late: Point) -> float:
    return (late.low - early.low) / (late.t - early.t)


def _median_slope(points: list[Point]) -> float:
    return statistics.median(itertools.starmap(_slope, itertools.combinations(points, 2)))
