"""Finds whether a job had stopped making progress by the end of its stream."""

from runvitals.analysis.case import Case
from runvitals.analysis.events import Stall
from runvitals.analysis.outcome import TIMED_OUT

_IDLE_SECONDS, _IDLE_SECONDS_WITH_STEPS, _BUSY_SECONDS = 30, 15, 120
_TIMES_THE_LONGEST = 3  # an earlier pause of the job shows what is usual for it
# A job that has used less CPU time than this was only waiting all along. `timeout` is the usual
# way to end a server, so under it the job must have done more than start up.
_WORKED_SECONDS, _WORKED_SECONDS_UNDER_TIMEOUT = 0.2, 10


def find_stall(case: Case) -> Stall | None:
    history = case.history
    if case.outcome.kind == "ok":  # whatever it waited for came, as at the end of a sleep
        return None
    # Exiting takes some CPU, so the idle period may have ended just before the job did.
    periods = [each for each in (history.longest_idle, history.idle) if each]
    ending = case.end_t - max(5, 2 * case.interval_seconds)
    last = (each for each in periods if each.start + each.seconds >= ending)
    idle = max(last, key=lambda each: each.seconds, default=None)
    if history.last_step_t is not None and history.longest_step_seconds:
        seconds = case.rollup.t - history.last_step_t
        is_idle = idle is not None and idle.seconds >= seconds / 2
        least = _IDLE_SECONDS_WITH_STEPS if is_idle else _BUSY_SECONDS
        if seconds >= max(least, history.longest_step_seconds * _TIMES_THE_LONGEST):
            return Stall(case, history.last_step_t, seconds, is_idle, True, is_notable=True)
    elif idle:
        usual = max((each.seconds for each in periods if each is not idle), default=0)
        is_timed = case.outcome.exit_code == TIMED_OUT
        enough = _WORKED_SECONDS_UNDER_TIMEOUT if is_timed else _WORKED_SECONDS
        worked = idle.cpu_seconds >= enough
        if worked and idle.seconds >= max(_IDLE_SECONDS, usual * _TIMES_THE_LONGEST):
            return Stall(case, idle.start, idle.seconds, True, False, is_notable=True)
    return None
