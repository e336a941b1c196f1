"""How to see more of a failure that the record does not explain."""

from runvitals.analysis.case import Case
from runvitals.analysis.events import Death, FailedEnd, JobError

_START_SECONDS = 1  # a probe may not have started by a process's first sample


def to_see_more(case: Case) -> str | None:
    header, cause = case.stream.header, case.timeline.cause
    if header.probe is None or cause is None or not case.has_failed:
        return None
    is_unexplained = isinstance(cause, FailedEnd)
    is_unexplained |= isinstance(cause, Death) and cause.signal in (None, "SIGABRT")
    if isinstance(cause, JobError):
        is_unexplained = cause.fault.signature.name in ("launcher", "lost_peer")
    if not is_unexplained or case.is_fully_probed:
        return None
    if not header.probe:
        return "To see the error and its line, run it without --no-probe."
    if header.mode == "watch":
        return "To see the error and its line, start the job with `runvitals run`."
    seconds = header.interval_seconds + _START_SECONDS
    unprobed = (life for life in case.pythons if not life.process.has_probe)
    if any((life.exit_t or case.end_t) - life.process.t > seconds for life in unprobed):
        return "To see the error and its line, install runvitals in the job's Python environment."
    if case.history.last_words is None:
        return "No error was seen. If its stderr is a file, the last lines of that are kept."
    return None
