"""Tells the errors that may have ended or hung a job from those that it expected or got over."""

import re
from collections import Counter

from runvitals.analysis.case import is_inline
from runvitals.analysis.death_blame import NOTICED_SECONDS, UNWINDING_SECONDS, was_restarted
from runvitals.analysis.events import Death, JobError, Stall
from runvitals.analysis.signatures import UNKNOWN, Origin
from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import own_frame
from runvitals.recording.rollup import Life

_AT_ONCE_SECONDS = 2  # in which a parent that passes a failure on has exited
_BRIEF_SECONDS, _BRIEF_INLINE_SECONDS = 2, 10  # a process that lives no longer may be a check
_LARGE_SHARE = 0.1  # of the run, which makes a script's step worth a note
_JUST_BEFORE_SECONDS = 5
# How a process fails that lacks what a thread or a worker should have made.
_SOMETHING_IS_MISSING = lazy_pattern(
    r"(FileNotFound|Key|Index|Name|UnboundLocal|Attribute|Assertion|ZeroDivision)Error:"
    r"|NoneType|\b(empty|missing|not found|no such|at least one|not enough)\b",
    re.IGNORECASE,
)
_MACHINE_LACKS_IT = lazy_pattern(
    r"(Import|ModuleNotFound)Error:|not compiled with|[Nn]o (CUDA GPUs|NVIDIA driver|kernel image)"
    r"|invalid device ordinal"
)


def weigh_errors(errors: list[JobError], deaths: list[Death], stall: Stall | None) -> None:
    """Note on each of a stream's errors whether it could be fatal, and whether it is notable."""
    blame = _Blame(errors, deaths, stall)
    for error in errors:
        life = error.life
        error.was_restarted = bool(life and was_restarted(error.case, life, error.t))
        error.could_be_fatal = blame.is_fatal(error)
        is_own = error.origin is Origin.OWN and not error.is_echo
        error.is_notable = error.could_be_fatal or (
            is_own and _is_worth_a_note(error) and not blame.was_a_trial(error)
        )


class _Blame:
    def __init__(self, errors: list[JobError], deaths: list[Death], stall: Stall | None) -> None:
        self._stall = stall
        self._counts = Counter(error.fault.identity for error in errors)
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
        if life.process.role == "other" and case.has_successor(life, error.t):
            return False
        is_needed = life.process.role == "worker" or not _was_brief(error, life)
        parent = life.process.parent_pid or case.stream.header.pid
        return self._was_missed(error, parent, is_needed=is_needed)

    def was_a_trial(self, error: JobError) -> bool:
        """Whether a lone worker only tried what the machine can do, and so lost no work."""
        is_a_worker = error.role == "worker" and error.how != "thread"
        is_lone = is_a_worker and self._counts[error.fault.identity] == 1
        is_shallow = sum(frame.is_users_own for frame in error.fault.error.frames) == 1
        was_got_over = error.case.outcome.kind in ("ok", "running")
        return is_lone and is_shallow and was_got_over and _says(_MACHINE_LACKS_IT, error)

    def _was_missed(self, error: JobError, by_pid: int, *, is_needed: bool) -> bool:
        """Whether the process that the thread or child worked for then hung, or failed of it.

        If that process raised an error of its own, this sets `error.followed_by`.
        """
        its_error, its_death = self._last_errors.get(by_pid), self._deaths.get(by_pid)
        if is_needed and self._hung_after(error):
            return True
        if its_error and its_error.origin is not Origin.STOP and its_error is not error:
            is_missed = _may_have_led_to(error, its_error) and self.is_fatal(its_error)
            if is_missed and its_error.fault.identity != error.fault.identity:
                error.followed_by = its_error
            return is_missed
        if its_death is None or its_death.signal or not error.case.has_gone_wrong:
            return False
        own_death = None if error.how == "thread" else self._deaths.get(error.pid or 0)
        seconds = its_death.t - (own_death or error).t
        if error.case.end_t - its_death.t > UNWINDING_SECONDS:
            return False
        is_a_program = error.how != "thread" and error.role == "other"
        is_of_a_script = its_death.life in error.case.wrappers
        if is_needed and (is_of_a_script or not is_a_program):
            return seconds < NOTICED_SECONDS["worker"]
        # It may have failed as expected, and its parent then for a reason that it did not raise.
        code = own_death.exit_code if own_death and own_death.exit_code else 1
        is_a_check = is_inline(error.fault.chain[0]) and not is_needed and not is_of_a_script
        is_passed_on = its_death.exit_code in (code, None) and seconds < _AT_ONCE_SECONDS
        return is_a_program and is_passed_on and not is_a_check

    def _hung_after(self, error: JobError) -> bool:
        """Whether the job stalled about then. The slack is for prefetched work and a long step."""
        case, stall = error.case, self._stall
        slack = case.history.longest_step_seconds + max(5, 2 * case.interval_seconds)
        return stall is not None and -NOTICED_SECONDS["worker"] <= error.t - stall.t <= slack


def _may_have_led_to(error: JobError, later: JobError) -> bool:
    """Whether a thread's or a child's `error` may have caused the `later` one of its parent."""
    seconds = later.t - error.t
    is_a_worker = error.how == "thread" or error.role == "worker"
    if later.lacked_a_peer:  # it got as far as a collective without that thread or child
        return False
    if later.origin is not Origin.OWN:
        return abs(seconds) < UNWINDING_SECONDS
    if not is_a_worker or not _is_users(error) or later.fault.signature is not UNKNOWN:
        return False
    is_lacking = _says(_SOMETHING_IS_MISSING, later)
    return 0 <= seconds < (NOTICED_SECONDS["worker"] if is_lacking else _JUST_BEFORE_SECONDS)


def _says(pattern: re.Pattern[str], error: JobError) -> bool:
    return bool(pattern.search(f"{error.fault.error.type}: {error.fault.error.message}"))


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
