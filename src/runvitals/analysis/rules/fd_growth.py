"""A process keeps opening files, and will reach its limit or has."""

from itertools import pairwise

from runvitals.analysis.growth import Growth
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.shortages import TENSORS_HOLD_FILES
from runvitals.analysis.trend import Trend, find_trend
from runvitals.analysis.wording import describe
from runvitals.recording.series import Trace

# Shared memory grows with the tensors that hold the files open.
RULE = Rule(
    "fd_growth",
    Scope.STREAM,
    explains=Topic.OUT_OF_FILES,
    replaces=Topic.SHARED_GROWTH,
    label="open files grow",
)

_LEAST_FILES, _LEAST_SHARE = 30, 0.1
_NEAR_LIMIT = 0.9
_LAST_SECONDS = 10  # a process that ended before these has closed its files
_AT_THE_LIMIT = "It was at or about that limit when the job ended. RAM is not to blame."
_ADVICE = "Close files and sockets that are done with. A higher `ulimit -n` only puts it off."


class OpenFilesEvidence(Evidence):
    files_per_second: float
    files_per_step: float | None
    open_files: float | None
    open_files_limit: float | None
    seconds_left: float | None


def find(case: Case) -> Drafts[OpenFilesEvidence]:
    found = []
    for life in case.lives:
        if life.exit_t is not None and life.exit_t < case.end_t - _LAST_SECONDS:
            continue
        trace, limit = life.traces.get("open_files") or Trace(), life.last.get("open_files_limit")
        fatal = _up_to_the_limit(trace, limit) if limit and case.has_failed else None
        if trend := find_trend(trace, _LEAST_FILES, _LEAST_SHARE) or fatal:
            room = limit - life.highest.get("open_files", trend.level) if limit else None
            found.append((Growth(case, trend, 0 if fatal else room), life))
    if not found:
        return
    growth, worst = min(found, key=lambda each: each[0].seconds_to_limit)
    count, limit = worst.highest.get("open_files"), worst.last.get("open_files_limit")
    rate, left, lives = growth.trend.per_second, growth.seconds_left, [life for _, life in found]
    summary = f"{describe(lives)} kept opening files, {growth.pace_of_count()}"
    allowed = limit or "an unknown number"
    outlook = _AT_THE_LIMIT if left == 0 else growth.outlook("the limit is reached")
    details = [f"It was seen with {count} open, of {allowed} allowed.", outlook]
    advice = f"{TENSORS_HOLD_FILES} {_ADVICE}" if worst.highest.get("shmem_bytes") else _ADVICE
    seen = OpenFilesEvidence(rate, growth.per_step, count, limit, left)
    seen.since_seconds = growth.trend.start
    yield Draft(case, growth.is_urgent, summary, details, advice, seen, lives)


def _up_to_the_limit(trace: Trace, limit: float) -> Trend | None:
    """The last rise to the limit, for a leak so fast that it ended the job before any trend."""
    top = max(trace.points[-3:], key=lambda point: point.high, default=None)
    last = [point for point in trace.points if top and point.t <= top.t][-3:]
    rises = [after.high - before.high for before, after in pairwise(last)]
    if len(rises) < 2 or min(rises) < limit / 100:
        return None
    start, end = last[0], last[-1]
    was_still_rising = top is trace.points[-1] and end.high + rises[-1] * 1.5 >= limit
    if end.high < limit * _NEAR_LIMIT and not was_still_rising:
        return None
    # The limit may have cut the last rise short.
    rate = max((b.high - a.high) / (b.t - a.t) for a, b in pairwise(last))
    return Trend(start.t, end.t, rate, end.high, 0)
