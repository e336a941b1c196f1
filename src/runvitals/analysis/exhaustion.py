"""Whether a job failed because a disk or its threads ran out, for the rules about those."""

from collections.abc import Iterator

from runvitals.analysis.case import Case
from runvitals.analysis.death_blame import BY_CHOICE
from runvitals.analysis.events import Death, FailedEnd, JobError, TimelineEvent
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.rule import Evidence
from runvitals.analysis.wording import describe_error, source_line, who_raised


def fatal_cause(case: Case, signature: str, words: str | None = None) -> TimelineEvent | None:
    """What this stream failed of, if that is such an error, or an exit that tells nothing."""
    cause = case.timeline.cause
    if cause is None or cause.case is not case:
        return None
    if isinstance(cause, JobError):
        fault = cause.fault
        is_such = fault.signature.name == signature or bool(words and words in fault.error.message)
        return cause if is_such else None
    is_an_exit = isinstance(cause, FailedEnd) or (isinstance(cause, Death) and not cause.signal)
    return cause if is_an_exit and case.outcome.exit_code not in (None, 0, TIMED_OUT) else None


def has_failed_otherwise(case: Case) -> bool:
    """Whether the job failed of an error or a death. A shortage still ahead is then only a note."""
    cause = case.timeline.cause
    if isinstance(cause, Death):
        return cause.signal not in BY_CHOICE and case.outcome.exit_code != TIMED_OUT
    return cause is not None and cause.is_spontaneous


def failed_at(cause: TimelineEvent | None, seen: Evidence) -> Iterator[str]:
    """Lines on the error that the job failed of. Its time and place are also put into `seen`."""
    if cause:
        seen.elapsed_seconds, seen.step = cause.t, cause.case.rollup.step
    if isinstance(cause, JobError):
        yield f"{who_raised(cause)} raised {describe_error(cause.fault.error)}"
        if frame := cause.fault.frame:
            seen.locate(frame)
            yield source_line(frame)
