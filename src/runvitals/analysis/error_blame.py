"""Tells the errors that may have ended or hung a job from those that it expected or got over."""

from runvitals.analysis.blame import NOTICED_SECONDS, UNWINDING_SECONDS, was_restarted
from runvitals.analysis.case import is_inline
from runvitals.analysis.events import Death, JobError, Stall
from runvitals.analysis.signatures import Origin
from runvitals.core.stacks import own_frame
from runvitals.recording.rollup import Life

_AT_ONCE_SECONDS = 2  # in which a parent that passes a failure on has exited
_BRIEF_SECONDS, _BRIEF_INLINE_SECONDS = 2, 10  # a process that lives no longer may be a check
_LARGE_SHARE = 0.1  # of the run, which makes a script's step worth a note


def weigh_errors(errors: list[JobError], deaths: list[Death], stall: Stall | None) -> None:
    """Note on each of a stream's errors whether it could be fatal, and whether it is notable."""
    stream = _Stream(errors, deaths, stall)
    for error in errors:
        life = error.life
        error.was_restarted = bool(life and was_restarted(error.case, life, error.t))
        error.could_be_fatal = stream.is_fatal(error)
        is_own = error.origin is Origin.OWN and not error.is_echo
        error.is_notable = error.could_be_fatal or (is_own and _is_worth_a_note(error))


class _Stream:
    def __init__(self, errors: list[JobError], deaths: list[Death], stall: Stall | None) -> None:
        self._stall = stall
        self._last_errors = {error.pid: error for error in errors if error.how != "thread"}
        self._deaths = {death.life.process.pid: death for death in deaths}

    def is_fatal(self, error: JobError) -> bool:
        case, life = error.case, error.life
        has_ended_well = case.outcome.kind == "ok" and not case.hidden_failure
        if has_ended_well or case.made_steps_after(error.t):
            return False
        if life is None or error.how == "printed":
            return True
        if was_restarted(case, life, error.t):
            return False
        if error.how == "thread":
            is_own = error.origin in (Origin.OWN, Origin.OWN_OR_CHILD)
            return is_own and self._was_missed(error, life.process.pid, is_needed=_is_users(error))
        if life.process.role == "main":  # an earlier one left a `record()` block, and was handled
            return error.how == "handling" or error is self._last_errors[error.pid]
        if error.origin is Origin.STOP and life.process.role == "worker":
            return False
        if life.process.role == "rank" or error.own_rank is not None or error.how == "handling":
            stopped = self._stall.t if self._stall else case.end_t
            return stopped - error.t < NOTICED_SECONDS["rank"]
        if (hidden := case.hidden_failure) and hidden.pid == error.pid:
            return True
        if life.process.role == "other" and case.was_succeeded(life, error.t):
            return False
        is_needed = life.process.role == "worker" or not _was_brief(error, life)
        parent = life.process.parent_pid or case.stream.header.pid
        return self._was_missed(error, parent, is_needed=is_needed)

    def _was_missed(self, error: JobError, by_pid: int, *, is_needed: bool) -> bool:
        """Whether the process that the thread or child worked for then hung, or failed of it."""
        its_error, its_death = self._last_errors.get(by_pid), self._deaths.get(by_pid)
        if is_needed and self._hung_after(error):
            return True
        if its_error and its_error.origin is not Origin.STOP and its_error is not error:
            is_soon = abs(its_error.t - error.t) < UNWINDING_SECONDS
            follows = its_error.origin is not Origin.OWN or its_error.is_echo
            return is_soon and follows and self.is_fatal(its_error)
        if its_death is None or its_death.signal or not error.case.has_gone_wrong:
            return False
        own_death = None if error.how == "thread" else self._deaths.get(error.pid or 0)
        seconds = its_death.t - (own_death or error).t
        if error.case.end_t - its_death.t > UNWINDING_SECONDS:
            return False
        is_a_program = error.how != "thread" and error.life and error.life.process.role == "other"
        is_of_a_script = its_death.life in error.case.wrappers
        if is_needed and (is_of_a_script or not is_a_program):
            return seconds < NOTICED_SECONDS["worker"]
        # It may have failed as expected, and its parent then for a reason that it did not raise.
        code = own_death.exit_code if own_death and own_death.exit_code else 1
        is_a_check = is_inline(error.fault.chain[0]) and not is_needed and not is_of_a_script
        is_passed_on = its_death.exit_code in (code, None) and seconds < _AT_ONCE_SECONDS
        return bool(is_a_program) and is_passed_on and not is_a_check

    def _hung_after(self, error: JobError) -> bool:
        """A queue may feed the job for a while yet, and a step is marked only when it is done."""
        case, stall = error.case, self._stall
        slack = case.history.longest_step_seconds + max(5, 2 * case.interval_seconds)
        return stall is not None and -NOTICED_SECONDS["worker"] <= error.t - stall.t <= slack


def _is_users(error: JobError) -> bool:
    return own_frame(error.fault.error.frames) is not None


def _was_brief(error: JobError, life: Life) -> bool:
    seconds = _BRIEF_INLINE_SECONDS if is_inline(error.fault.chain[0]) else _BRIEF_SECONDS
    return error.t - life.process.t < seconds


def _is_worth_a_note(error: JobError) -> bool:
    life, case = error.life, error.case
    if life is None or error.was_restarted:
        return True
    if life.process.role == "other" and error.how != "thread":
        is_a_step = any(life.process.parent_pid == each.process.pid for each in case.wrappers)
        is_long = error.t - life.process.t > case.end_t * _LARGE_SHARE
        return is_a_step and is_long and not _was_brief(error, life)
    was_handled = error.how == "handling" or (life.process.role == "main" and error.how != "thread")
    return _is_users(error) and not was_handled
