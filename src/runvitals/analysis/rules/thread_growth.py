"""The job keeps starting threads, and will be refused one or has been."""

from itertools import pairwise

from runvitals.analysis.depletion import find_depletion
from runvitals.analysis.events import JobError, TimelineEvent
from runvitals.analysis.exhaustion import failed_at, fatal_cause, has_failed_otherwise
from runvitals.analysis.growth import Growth
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.analysis.shortages import thread_limit
from runvitals.analysis.trend import Trend, find_trend, rate_between
from runvitals.analysis.wording import describe
from runvitals.core.codes import LimitSource
from runvitals.core.units import decimal, duration
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

# Each thread has a stack, so memory grows with them.
RULE = Rule(
    "thread_growth",
    Scope.STREAM,
    explains=Topic.OUT_OF_THREADS | Topic.DEATH | Topic.GROWTH,
    label="threads grow",
)

_LEAST_THREADS, _LEAST_SHARE = 30, 0.1
_MORE_THAN_A_POOL = 100  # a smaller rise may be a pool that starts its threads as it needs them
_SOON_RUNS = 10  # unless the limit comes within this many times the run's length
_NOTE_RUNS = 100  # with the limit further off than this, such a rise is not even noted
_NEAR_LIMIT = 0.1
_BEFORE_SECONDS = 10
_OWN_SHARE = 0.5  # of the limit; under that, others used it up
_BESIDE_THE_FASTEST = 0.25
_NO_PROCESS = "Resource temporarily unavailable"  # as `fork` says it
_OF_A_LEAK = (
    "Make each pool, executor or client once, or shut it down when it is done with. A higher "
    "limit only puts it off."
)
_OF_TOO_MANY = (
    "Use smaller pools or fewer workers, set OMP_NUM_THREADS lower, or raise the limit{}."
)


class ThreadsEvidence(Evidence):
    thread_count: float | None
    thread_limit: float | None
    limit_source: str | None
    threads_per_second: float | None = None
    threads_per_step: float | None = None
    seconds_left: float | None = None


def find(case: Case) -> Drafts[ThreadsEvidence]:
    trace, cause = case.trace("job.threads.used_tasks"), _refusal(case)
    trend = find_trend(trace, _LEAST_THREADS, _LEAST_SHARE)
    if cause:
        trend = trend or _up_to_the_limit(case, trace)
    elif trend is None:
        return
    span, limit = case.span("job.threads.used_tasks"), case.last("job.threads.limit_tasks")
    count, source = span.max if span else None, case.stream.limit_source("job.threads.limit")
    seen = ThreadsEvidence(count, limit, source.value if source else None)
    allowed = thread_limit(case)
    details = [*failed_at(cause, seen), f"The job was seen with {decimal(count)} threads."]
    details[-1] += f" {allowed or 'No limit on them is visible.'}"
    if cause:
        if limit and count and count < limit * _OWN_SHARE:
            sharers = "the user's" if source is LimitSource.ULIMIT else "the cgroup's"
            details.append(f"The rest began after the last sample, or are {sharers} other tasks.")
        details.append("It was refused one more. RAM is not to blame.")
    if trend is None:
        summary = "The job reached its limit on threads and processes"
        lives = [cause.life] if isinstance(cause, JobError) and cause.life else []
        advice = _OF_TOO_MANY.format(by_setting(case, Setting.THREADS))
        yield Draft(case, True, summary, details, advice, seen, lives, cause)
        return
    rooms = case.trace("job.threads.headroom_tasks").points
    room = next((point.low for point in reversed(rooms) if point.t <= trend.end), None)
    growth, lives = Growth(case, trend, 0 if cause else room), _growers(case, trend)
    may_be_a_pool = trend.rise < _MORE_THAN_A_POOL
    if may_be_a_pool and not growth.per_step and growth.seconds_to_limit > case.end_t * _NOTE_RUNS:
        return
    seen.threads_per_second = trend.per_second
    seen.threads_per_step, seen.seconds_left = growth.per_step, growth.seconds_left
    seen.since_seconds = trend.start
    pace = growth.pace_of_count()
    summary = f"{describe(lives) if lives else 'The job'} kept starting threads, {pace}"
    if not lives and (rate_between(case.trace("job.processes"), trend.start, trend.end) or 0) > 0:
        summary = f"The job kept starting processes, and with them threads, {pace}"
    if not cause:
        details.append(f"They rose by {trend.rise:.0f} in the last {duration(trend.seconds)}.")
        details += filter(None, [growth.outlook("the limit is reached")])
    is_a_leak = not may_be_a_pool and bool(lives) and growth.is_urgent
    is_problem = is_a_leak or growth.seconds_to_limit < case.end_t * _SOON_RUNS
    is_problem = bool(cause) or (is_problem and not has_failed_otherwise(case))
    yield Draft(case, is_problem, summary, details, _OF_A_LEAK, seen, lives, cause)


def _refusal(case: Case) -> TimelineEvent | None:
    """What the job failed of, if the record shows that to be its limit on threads."""
    cause, limit = fatal_cause(case, "threads", _NO_PROCESS), case.last("job.threads.limit_tasks")
    if cause is None or not limit:
        return None
    start = cause.t - _BEFORE_SECONDS
    refusals = case.trace("cgroup.pids.refusals").points
    before = next((point.high for point in reversed(refusals) if point.t < start), None)
    was_counted = bool(refusals) and refusals[-1].high > (before or refusals[0].low)
    rooms = [p.low for p in case.trace("job.threads.headroom_tasks").points if p.t >= start]
    last_fall = max((a - b for a, b in pairwise(rooms)), default=0)
    was_near = bool(rooms) and min(rooms) <= max(limit * _NEAR_LIMIT, last_fall * 1.5)
    if isinstance(cause, JobError) and cause.is_spontaneous:
        return cause if was_counted or was_near else None
    return cause if was_counted and was_near else None  # others under the limit may be refused


def _up_to_the_limit(case: Case, trace: Trace) -> Trend | None:
    """The last rise to the limit, for a leak so fast that it ended the job before any trend."""
    top = max(trace.points[-8:], key=lambda point: point.high, default=None)
    found = top and find_depletion(case.trace("job.threads.headroom_tasks"), top.t, parts=3)
    if not (top and found and (rate := rate_between(trace, found.start, found.end))):
        return None
    return Trend(found.start, found.end, rate, top.high, 0) if rate > found.per_second / 2 else None


def _growers(case: Case, trend: Trend) -> list[Life]:
    rates = [
        (rate, life)
        for life in case.lives
        if life.exit_t is None or life.exit_t >= trend.end
        if (rate := rate_between(life.traces.get("threads") or Trace(), trend.start, trend.end))
    ]
    fastest = max((rate for rate, _ in rates), default=0)
    growing = [(rate, life) for rate, life in rates if rate >= fastest * _BESIDE_THE_FASTEST > 0]
    are_most = sum(rate for rate, _ in growing) >= trend.per_second / 2
    return [life for _, life in growing] if are_most else []
