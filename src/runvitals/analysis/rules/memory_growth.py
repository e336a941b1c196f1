"""Memory that cannot be dropped was still rising steadily at the end."""

from runvitals.analysis.crowding import find_crowding
from runvitals.analysis.events import Death, JobError
from runvitals.analysis.growth import Growth, GrowthEvidence
from runvitals.analysis.memory.culprits import find_culprits, growth_rate, is_held_by_short_lives
from runvitals.analysis.memory.holder_wording import Explanation, explain_growth
from runvitals.analysis.memory.holders import Attribution, attribute
from runvitals.analysis.memory.shared import find_shared_trend, may_be_a_neighbours
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.signatures import Origin
from runvitals.analysis.trend import (
    WINDING_DOWN_SECONDS,
    Trend,
    find_memory_trend,
    part_between,
    rate_between,
)
from runvitals.analysis.wording import describe, describe_limit
from runvitals.core.codes import LimitSource
from runvitals.recording.rollup import Life

RULE = Rule("memory_growth", Scope.STREAM, explains=Topic.MEMORY_PRESSURE)

# Caches, such as a generation's, and allocators creep. A small share of the job is only noted.
_CREEP_SHARE, _LEAST_CREEP_BYTES, _MOST_CREEP_BYTES = 0.085, 20 << 20, 256 << 20
_SOON_SECONDS, _START_UP_SECONDS = 3600, 60
_MOST_EXIT_SECONDS, _MOST_EXIT_SHARE = 10, 0.125  # the share is of the run
_OF_MEMORY = ("memory", "shared_memory", "threads")  # the signatures of errors that growth causes

_ADVICE = {
    "process": "Look there for something that each step adds to and nothing empties, such as a "
    "list, a cache or a queue.",
    "shared_memory": "Look for files in /dev/shm, or shared tensors, that are made and never "
    "released. Clone a worker's batch before keeping any of it.",
    "processes": "Look for pools or loaders that are made anew and never closed.",
    "job": "No one process accounts for it. `load().to_pandas('processes')` has each one's series.",
    "little": "That is too little to tell a leak from a cache. A longer run would show which.",
}
_OF_NEIGHBOURS = (
    "The figure includes other programs, and nothing shows that this job filled it. "
    "`ls -l /dev/shm` may show whose it is."
)
_OF_SHORT_LIVES = (
    "Short-lived processes held it, and each frees its memory as it ends. It matters only if "
    "later ones keep getting larger."
)


class MemoryGrowthEvidence(GrowthEvidence):
    grew: str
    rise_bytes: float
    headroom_bytes: float | None


def find(case: Case) -> Drafts[MemoryGrowthEvidence]:
    own, shared = _own_trend(case), find_shared_trend(case)
    if own and shared and may_be_a_neighbours(case, shared):
        shared = None
    trend = shared if shared and (not own or shared.per_second > own.per_second * 1.5) else own
    if trend is None:
        return
    subject, what, lives = _grower(case, trend, shared)
    room, ending = _room(case, trend, what)
    growth, peak = Growth(case, trend, room), case.rollup.peak.bytes if case.rollup.peak else 0
    found = _attribute(case, trend, lives)
    growth.allow_for_bound(found)
    creep = min(_MOST_CREEP_BYTES, max(_LEAST_CREEP_BYTES, peak * _CREEP_SHARE))
    # A loop that marks steps is likely to be run for far more of them.
    matters = (
        trend.rise >= creep
        or growth.per_step is not None
        or growth.seconds_to_limit < _SOON_SECONDS
    )
    doubt = _doubt(case, trend, what, lives)
    is_harmless = bool(doubt) or _failed_of_something_else(case, room)
    is_problem = matters and growth.is_urgent and not is_harmless
    explained = (
        explain_growth(case, found, lives)
        if matters or (found and found.is_named)
        else Explanation([])
    )
    outlook = growth.outlook(ending) if matters or growth.final_bytes else None
    details = [growth.history(), *explained.details, outlook]
    summary = f"{subject} grew by {growth.pace()}"
    advice = doubt or _ADVICE[what if matters else "little"]
    if explained.advice and ((found and found.is_named) or (matters and what == "process")):
        advice = explained.advice
    figures = trend.per_second, growth.per_step, growth.seconds_left
    seen = MemoryGrowthEvidence(*figures, what, trend.rise, room, since_seconds=trend.start)
    seen.add(found)
    seen.final_bytes = growth.final_bytes
    topic = Topic.SHARED_GROWTH if what == "shared_memory" else _topic(case, found)
    yield Draft(case, is_problem, summary, details, advice, seen, lives, topic=topic)


def _own_trend(case: Case) -> Trend | None:
    """The trend of the job's own memory.

    A slow start or exit can hide one, so they are left out if walks explain the rest.
    """
    trace, has_troughs = case.trace("own"), case.span("job.memory.floor_bytes") is not None
    start = max((point.t for point in case.trace("importing").points), default=0)
    for end in (case.end_t, case.end_t - _exit_seconds(case)) if case.history.holders else ():
        trend = find_memory_trend(part_between(trace, start, end), has_troughs=has_troughs)
        found = trend and _attribute(case, trend, find_culprits(case, trend))
        if found and found.is_measured:
            return trend
    trend = find_memory_trend(trace, has_troughs=has_troughs)
    if trend and start > trend.start + trend.seconds / 2:  # most of it is imports
        return find_memory_trend(part_between(trace, start), has_troughs=has_troughs)
    return trend


def _exit_seconds(case: Case) -> float:
    """How long Python may have taken to shut down, which is longer if it waited for a core."""
    if case.outcome.kind not in ("ok", "failed"):
        return 0
    crowding = find_crowding(case.stream)
    seconds = WINDING_DOWN_SECONDS / (1 - (crowding.waiting_ratio if crowding else 0))
    return min(seconds, _MOST_EXIT_SECONDS, case.end_t * _MOST_EXIT_SHARE)


def _attribute(case: Case, trend: Trend, lives: list[Life]) -> Attribution | None:
    return attribute(case, [(life, growth_rate(life, trend)) for life in lives], trend.start)


def _topic(case: Case, found: Attribution | None) -> Topic:
    """No topic if a measured holder explains the growth, so that no other rule makes it a note.

    If the job failed or something in it was killed, that may still lead.
    """
    is_measured = found and found.is_named and not found.growers[0].is_inferred
    has_harm = case.has_gone_wrong or case.outcome.kind == "cut_off" or case.rollup.oom_kills
    return Topic.NONE if is_measured and not has_harm else Topic.GROWTH


def _grower(case: Case, trend: Trend, shared: Trend | None) -> tuple[str, str, list[Life]]:
    """What grew, in words and as a code, and the processes that account for it."""
    if trend is shared:
        return "Shared memory", "shared_memory", []
    counts, middle = case.trace("job.processes"), trend.end - trend.seconds / 2
    more = rate_between(counts, trend.start, trend.end) or 0
    still_start = (rate_between(counts, middle, trend.end) or 0) > 0  # ranks start only once
    if more * trend.seconds >= 3 and still_start:
        return "With ever more processes, the job", "processes", []
    if not (culprits := find_culprits(case, trend)):
        return "The job", "job", []
    is_shared = shared is not None and shared.per_second > trend.per_second / 2
    return describe(culprits), "shared_memory" if is_shared else "process", culprits


def _doubt(case: Case, trend: Trend, what: str, lives: list[Life]) -> str | None:
    """Why the growth may well be no leak of the job's."""
    if what == "shared_memory" and not lives and may_be_a_neighbours(case, trend):
        return _OF_NEIGHBOURS
    return _OF_SHORT_LIVES if what == "job" and is_held_by_short_lives(case, trend) else None


def _room(case: Case, trend: Trend, what: str) -> tuple[float | None, str]:
    """The bytes that are left, and what happens when they are gone."""
    rooms = case.trace("job.memory.headroom_bytes").points
    lately = [p.low for p in rooms if trend.end - trend.seconds / 5 <= p.t <= trend.end]
    room, shm = min(lately, default=None), case.span("host.shm.free_bytes")
    fills_shm = what == "shared_memory" and shm and shm.first - shm.min >= trend.rise / 2
    if shm and fills_shm and (room is None or shm.min < room):
        return shm.min, "/dev/shm is full"
    is_ram = case.stream.limit_source("job.memory.limit") is LimitSource.HOST
    return room, f"{describe_limit(case)} {'runs out' if is_ram else 'is reached'}"


def _failed_of_something_else(case: Case, room: float | None) -> bool:
    """Whether it failed with memory to spare. In a job cut short, loading looks like a leak."""
    cause = case.timeline.cause
    is_sudden = isinstance(cause, Death) and cause.role == "rank"
    is_unrelated = False
    if isinstance(cause, JobError) and cause.fault.signature.name not in _OF_MEMORY:
        is_sudden, is_unrelated = True, cause.origin is Origin.OWN
    is_early = cause is not None and is_sudden and cause.t < _START_UP_SECONDS
    return (is_unrelated or is_early) and (room is None or room > (case.limit_bytes or 0) / 10)
