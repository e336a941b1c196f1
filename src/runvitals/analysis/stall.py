"""Finds whether a job had stopped making progress by the end of its stream."""

from runvitals.analysis.case import Case
from runvitals.analysis.events import Stall
from runvitals.analysis.hang import WORKED_SECONDS
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.saved_stacks import judge_stacks, standing_stacks, was_ended_from_outside

_IDLE_SECONDS, _IDLE_SECONDS_WITH_STEPS, _BUSY_SECONDS = 30, 15, 120
_STEP_SECONDS = 15  # a standstill is noticed up to this long after the last step
_TIMES_THE_LONGEST = 3  # an earlier pause of the job shows what is usual for it
# `timeout` is the usual way to end a server, so under it a job must have done more than start up.
_WORKED_SECONDS_UNDER_TIMEOUT = 10


def find_stall(case: Case) -> Stall | None:
    if case.outcome.kind == "ok":  # whatever it waited for came, as at the end of a sleep
        return None
    history, standing = case.history, standing_stacks(case.stream)
    taken = (each for each in reversed(history.stacks) if each.reason != "error")
    if latest := standing or next(taken, None):
        verdict = judge_stacks([(case, latest)], [case])
        # A server's stacks are not saved each time that it falls idle, so older ones must do.
        if verdict.kind == "waiting":
            return None
        since = latest.t - verdict.seconds
        seconds, is_running = case.rollup.t - since, case.outcome.kind == "running"
        least = verdict.patience_seconds if is_running else verdict.seconds_if_stopped
        is_judged = is_running or not verdict.is_one_sided or was_ended_from_outside(case)
        if standing and verdict.kind == "stuck" and seconds >= least and is_judged:
            step_t = history.last_step_t
            has_steps = step_t is not None and step_t > since - _STEP_SECONDS
            since = step_t if step_t is not None and has_steps else since
            threads = filter(None, (group.thread for group in verdict.groups))
            is_idle = not any(each.activity in ("spinning", "computing") for each in threads)
            seconds = case.rollup.t - since
            return Stall(case, since, seconds, is_idle, has_steps, True, is_notable=True)
    return _stall_by_counters(case)


def _stall_by_counters(case: Case) -> Stall | None:
    """A stall by the time since the last step or, without steps, by the time without activity."""
    history = case.history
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
        enough = _WORKED_SECONDS_UNDER_TIMEOUT if is_timed else WORKED_SECONDS
        worked = idle.cpu_seconds >= enough
        if worked and idle.seconds >= max(_IDLE_SECONDS, usual * _TIMES_THE_LONGEST):
            return Stall(case, idle.start, idle.seconds, True, False, is_notable=True)
    return None
