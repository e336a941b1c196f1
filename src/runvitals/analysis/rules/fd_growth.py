"""A process keeps opening files, and will reach its limit or has."""

from collections.abc import Iterator
from itertools import pairwise

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.growth import is_urgent, per_step
from runvitals.analysis.trend import Trend, find_trend
from runvitals.analysis.wording import describe
from runvitals.core.units import decimal, duration
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_LEAST_FILES, _LEAST_SHARE = 30, 0.1
_NEAR_LIMIT = 0.9
_AFTERMATH_SECONDS = 10


def find(case: Case) -> Iterator[Finding]:
    found = []
    for life in case.lives:
        if life.exit_t is not None and life.exit_t < case.end_t - _AFTERMATH_SECONDS:
            continue
        trace, limit = life.traces.get("open_files") or Trace(), life.last.get("open_files_limit")
        fatal = _up_to_the_limit(trace, limit) if limit and case.has_failed else None
        if trend := find_trend(trace, _LEAST_FILES, _LEAST_SHARE) or fatal:
            count = life.highest.get("open_files", trend.level)
            left = max(0, limit - count) / trend.per_second if limit else None
            found.append((0 if fatal else left, life, trend))
    if found:
        left, worst, trend = min(
            found, key=lambda each: float("inf") if each[0] is None else each[0]
        )
        yield _describe(case, [life for _, life, _ in found], worst, trend, left)


def _up_to_the_limit(trace: Trace, limit: float) -> Trend | None:
    """A fast leak ends the job before it makes a trend."""
    top = max(trace.points[-3:], key=lambda point: point.high, default=None)
    last = [point for point in trace.points if top and point.t <= top.t][-3:]
    rises = [after.high - before.high for before, after in pairwise(last)]
    if len(rises) < 2 or min(rises) < limit / 100:
        return None
    rate = sum(rises) / (last[-1].t - last[0].t)
    is_at_the_limit = last[-1].high >= limit * _NEAR_LIMIT
    was_still_rising = top is trace.points[-1] and last[-1].high + rises[-1] * 1.5 >= limit
    return (
        Trend(last[0].t, last[-1].t, rate, last[-1].high, 0)
        if is_at_the_limit or was_still_rising
        else None
    )


def _describe(
    case: Case, lives: list[Life], worst: Life, trend: Trend, left: float | None
) -> Finding:
    count, limit = worst.highest.get("open_files"), worst.last.get("open_files_limit")
    each_step, rate = per_step(case, trend), trend.per_second
    pace = f"{decimal(rate)} a second" if rate >= 0.1 else f"{decimal(rate * 3600)} an hour"
    pace += f" ({decimal(each_step)} a step)" if each_step else ""
    outlook = (
        "It was at or about that limit when the job ended. RAM is not to blame."
        if left == 0
        else None
    )
    if left:
        outlook = f"At that rate the limit is reached in {duration(left)}."
    shared = worst.highest.get("shmem_bytes", 0) > 0
    return case.finding(
        "fd_growth",
        is_urgent(trend, left),
        f"{describe(lives)} kept opening files, {pace}",
        [f"It was seen with {count} open, of {limit or 'an unknown number'} allowed.", outlook],
        "Each tensor from a DataLoader worker holds one: clone what you keep of a batch. " * shared
        + "Close files and sockets that are done with. A higher `ulimit -n` only puts it off.",
        pids_of(lives),
        files_per_second=rate,
        files_per_step=each_step,
        open_files=count,
        open_files_limit=limit,
        seconds_left=left,
        since_seconds=trend.start,
    )
