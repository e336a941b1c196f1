"""/dev/shm ran out of room."""

from runvitals.analysis.aftermath import error_that_followed, what_followed
from runvitals.analysis.events import Death, JobError, TimelineEvent
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import larger_shm, shm_setting
from runvitals.analysis.wording import describe
from runvitals.core.units import percent, size

RULE = Rule(
    "shm_full",
    Scope.NODE,
    explains=Topic.SHARED_GROWTH | Topic.STALL | Topic.OUT_OF_SHARED_MEMORY,
    replaces=Topic.DEATH,
    label="/dev/shm full",
)

# The batch that did not fit is not in the figure, and SIGBUS is a strong sign by itself.
_FULL, _FULL_BESIDE_SIGBUS = 0.9, 0.7
_BEFORE_SECONDS = 10


class ShmEvidence(Evidence):
    shm_total_bytes: float
    shm_used_bytes: float
    request_shm_bytes: int
    signal: str | None


def find(case: Case) -> Drafts[ShmEvidence]:
    if not (total := case.last("host.shm.total_bytes")):
        return
    points = case.trace("host.shm.peak_bytes").points

    def fullest(until: float) -> float:
        start, end = until - _BEFORE_SECONDS, until + 2 * case.interval_seconds
        return max((point.high for point in points if start <= point.t <= end), default=0)

    deaths = [death for death in case.timeline.select(Death, case) if death.signal == "SIGBUS"]
    victim = next((d for d in deaths if fullest(d.t) >= total * _FULL_BESIDE_SIGBUS), None)
    is_fatal = case.outcome.kind == "failed" and fullest(case.end_t) >= total * _FULL
    is_fatal &= not _has_an_unrelated_error(case)
    used = fullest(victim.t) if victim else max((point.high for point in points), default=0)
    if not victim and not (points and (case.workers or used - points[0].low > total / 4)):
        return  # others may have filled it
    event: TimelineEvent | None = victim
    if victim:
        summary, t = f"{describe([victim.life])} died by SIGBUS because /dev/shm was full", victim.t
    elif is_fatal and (failure := case.timeline.failure):
        summary, t = "/dev/shm was full when the job failed, which is probably why", case.end_t
        event = failure.cause if failure.cause.case.node == case.node else None
    elif used >= total * _FULL:
        summary, t = "/dev/shm was nearly full", max(points, key=lambda point: point.high).t
    else:
        return
    request = larger_shm(total)
    held = f"It held {size(used)} of {size(total)} ({percent(used / total)})."
    details = [f"{held} Workers pass their batches through it.", what_followed(victim)]
    details.append(error_that_followed(victim))
    advice = f"Give it {size(request)}: {shm_setting(case, request)}. "
    advice += "Or use fewer workers, or prefetch less."
    seen = ShmEvidence(total, used, request, victim.signal if victim else None, elapsed_seconds=t)
    lives = [victim.life] if victim else []
    yield Draft(case, bool(victim) or is_fatal, summary, details, advice, seen, lives, event)


def _has_an_unrelated_error(case: Case) -> bool:
    """Whether the job failed of an error that has nothing to do with space."""
    cause = case.timeline.cause
    if not isinstance(cause, JobError):
        return False
    return cause.is_spontaneous and cause.fault.signature.name not in ("shared_memory", "disk")
