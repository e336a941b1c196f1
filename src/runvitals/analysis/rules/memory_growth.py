"""Memory that cannot be dropped was still rising steadily at the end."""

from runvitals.analysis.crowding import find_crowding
from runvitals.analysis.disks import rooms_of
from runvitals.analysis.events import Death, JobError
from runvitals.analysis.growth import Growth, GrowthEvidence
from runvitals.analysis.memory.holder_wording import Explanation, explain_growth
from runvitals.analysis.memory.holders import Attribution, attribute
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.signatures import Origin
from runvitals.analysis.trend import (
    WINDING_DOWN_SECONDS,
    Trend,
    find_memory_trend,
    find_trend,
    part_between,
    rate_between,
)
from runvitals.analysis.wording import describe, describe_limit
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

RULE = Rule("memory_growth", Scope.STREAM, explains=Topic.MEMORY_PRESSURE)

_LEAST_SHARED_BYTES = 16 << 20
# Caches, such as a generation's, and allocators creep. A small share of the job is only noted.
_CREEP_SHARE, _LEAST_CREEP_BYTES, _MOST_CREEP_BYTES = 0.085, 20 << 20, 256 << 20
_SOON_SECONDS, _START_UP_SECONDS = 3600, 60
_MOST_EXIT_SECONDS, _MOST_EXIT_SHARE = 10, 0.125  # the share is of the run
_OF_MEMORY = ("memory", "shared_memory", "threads")  # signatures
_EXPLAINED = 0.4  # of the growth, by the processes that are named
_BESIDE_THE_FASTEST = 0.25
_LATE_SHARE, _LEVEL_SHARE = 0.4, 0.1  # of the window; and of a process's rate over all of it

_ADVICE = {
    "process": "Look there for something that each step adds to and nothing empties, such as a "
    "list, a cache or a queue.",
    "shared_memory": "Look for files in /dev/shm, or shared tensors, that are made and never "
    "released. Clone a worker's batch before keeping any of it.",
    "processes": "Look for pools or loaders that are made anew and never closed.",
    "job": "No one process accounts for it. `load().to_pandas('processes')` has each one's series.",
    "little": "That is too little to tell a leak from a cache. A longer run would show which.",
}


class MemoryGrowthEvidence(GrowthEvidence):
    grew: str
    rise_bytes: float
    headroom_bytes: float | None


def find(case: Case) -> Drafts[MemoryGrowthEvidence]:
    own = _own_trend(case)
    shared = find_trend(case.trace("shared"), _LEAST_SHARED_BYTES)
    if shared and (_is_a_filling_tmpfs(case, shared) or not _may_be_the_jobs(case, shared)):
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
    is_problem = matters and growth.is_urgent and not _failed_of_something_else(case, room)
    explained = (
        explain_growth(case, found, lives)
        if matters or (found and found.is_named)
        else Explanation([])
    )
    outlook = growth.outlook(ending) if matters or growth.final_bytes else None
    details = [growth.history(), *explained.details, outlook]
    summary = f"{subject} grew by {growth.pace()}"
    advice = _ADVICE[what if matters else "little"]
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
        found = trend and _attribute(case, trend, _culprits(case, trend))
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
    return attribute(case, [(life, _rate(life, trend)) for life in lives], trend.start)


def _topic(case: Case, found: Attribution | None) -> Topic:
    """A measured holder is a cause of its own, which threads' stacks do not explain.

    If the job failed or something in it was killed, that leads instead.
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
    if not (culprits := _culprits(case, trend)):
        return "The job", "job", []
    is_shared = shared is not None and shared.per_second > trend.per_second / 2
    return describe(culprits), "shared_memory" if is_shared else "process", culprits


def _culprits(case: Case, trend: Trend) -> list[Life]:
    last = trend.end - trend.seconds / 5
    living = (life for life in case.lives if (life.exit_t or last) >= last)
    rates = [(_rate(life, trend), life) for life in living if not _has_levelled(life, trend)]
    fastest = max((rate for rate, _ in rates), default=0)
    least = fastest * _BESIDE_THE_FASTEST
    named = [(rate, life) for rate, life in rates if rate > 0 and rate >= least]
    is_explained = sum(rate for rate, _ in named) >= trend.per_second * _EXPLAINED
    return [life for _, life in named] if is_explained else []


def _has_levelled(life: Life, trend: Trend) -> bool:
    """Whether it has stopped growing, like a rank that only started up within the window."""
    trace = life.traces.get("held_kib") or Trace()
    late = rate_between(trace, trend.end - trend.seconds * _LATE_SHARE, trend.end)
    return late is not None and abs(late) * 1024 < _rate(life, trend) * _LEVEL_SHARE


def _rate(life: Life, trend: Trend) -> float:
    """Its bytes a second over the whole window, though it may have lived for less."""
    rate = rate_between(life.traces.get("held_kib") or Trace(), trend.start, trend.end) or 0
    lived = min(life.exit_t or trend.end, trend.end) - max(life.process.t, trend.start)
    return rate * 1024 * max(0, lived) / trend.seconds


def _is_a_filling_tmpfs(case: Case, trend: Trend) -> bool:
    """Whether it is files on a tmpfs that others fill, or that will be full before memory is."""
    for room in rooms_of(case.history.disks):
        is_tmpfs = room.resource == "bytes" and room.life.disk.type == "tmpfs"
        if is_tmpfs and room.gain(trend.start, trend.end) >= trend.rise / 2:
            is_others = room.filler(trend.start, trend.end)[0] == "others"
            return is_others or room.life.disk.free_bytes < (case.headroom_bytes or 0)
    return False


def _may_be_the_jobs(case: Case, trend: Trend) -> bool:
    """Others share the cgroup or the host. To fill memory, the job must write or fault as much."""
    moved = case.span("job.io.moved_bytes")
    return case.faulted_bytes(*case.lives) + (moved.max - moved.first if moved else 0) >= trend.rise


def _room(case: Case, trend: Trend, what: str) -> tuple[float | None, str]:
    """The bytes that are left, and what happens when they are gone."""
    rooms = case.trace("job.memory.headroom_bytes").points
    lately = [p.low for p in rooms if trend.end - trend.seconds / 5 <= p.t <= trend.end]
    room, shm = min(lately, default=None), case.span("host.shm.free_bytes")
    fills_shm = what == "shared_memory" and shm and shm.first - shm.min >= trend.rise / 2
    if shm and fills_shm and (not room or shm.min < room):
        return shm.min, "/dev/shm is full"
    return room, f"{describe_limit(case)} is reached"


def _failed_of_something_else(case: Case, room: float | None) -> bool:
    """Whether it failed with memory to spare. In a job cut short, loading looks like a leak."""
    cause = case.timeline.cause
    is_sudden = isinstance(cause, Death) and cause.role == "rank"
    is_unrelated = False
    if isinstance(cause, JobError) and cause.fault.signature.name not in _OF_MEMORY:
        is_sudden, is_unrelated = True, cause.origin is Origin.OWN
    is_early = cause is not None and is_sudden and cause.t < _START_UP_SECONDS
    return (is_unrelated or is_early) and (room is None or room > (case.limit_bytes or 0) / 10)
