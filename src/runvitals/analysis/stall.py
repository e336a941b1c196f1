"""Finds whether a job had stopped making progress by the end of its stream."""

from collections.abc import Sequence

from runvitals.analysis.blame import CRASHES
from runvitals.analysis.case import Case
from runvitals.analysis.events import Stall
from runvitals.analysis.hang import Verdict, exited_ranks, judge
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.stack_groups import members_of
from runvitals.recording.diagnostics import Stacks
from runvitals.recording.stream import Stream

_IDLE_SECONDS, _IDLE_SECONDS_WITH_STEPS, _BUSY_SECONDS = 30, 15, 120
_ENDING_SECONDS = 10  # a job that moves this late is only shutting down
_STOPPING_SECONDS = 90  # which covers the grace periods of launchers and schedulers
_STEP_SECONDS = 15  # a standstill is noticed up to this long after the last step
_TIMES_THE_LONGEST = 3  # an earlier pause of the job shows what is usual for it
# A job that has used less CPU time than this was only waiting all along. `timeout` is the usual
# way to end a server, so under it the job must have done more than start up.
_WORKED_SECONDS, _WORKED_SECONDS_UNDER_TIMEOUT = 0.2, 10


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


def was_waiting_for_outside(case: Case) -> bool:
    """Whether it was idle at its end, as a server or a prompt is."""
    stacks = standing_stacks(case.stream)
    return stacks is not None and judge_stacks([(case, stacks)], [case]).kind == "waiting"


def was_ended_from_outside(case: Case) -> bool:
    """A launcher that is told to stop exits with a code of its own."""
    outcome = case.outcome
    if outcome.kind == "signal":
        return outcome.signal_name not in CRASHES
    if outcome.kind == "cut_off" or outcome.exit_code == TIMED_OUT:
        return True
    return stacks_at_the_stop(case) is not None


def stacks_at_the_stop(case: Case) -> Stacks | None:
    """The stacks taken as the job was told to stop, if it then ended, and not well."""
    stops = (each for each in reversed(case.history.stacks) if each.reason == "stop")
    last = next((each for each in stops if case.end_t - each.t < _STOPPING_SECONDS), None)
    return None if case.outcome.kind in ("ok", "running") else last


def stacks_since(case: Case, t: float) -> Stacks | None:
    """The stacks that best show where a stream has stood since `t`."""
    later = (each for each in reversed(case.history.stacks) if each.t >= t)
    return standing_stacks(case.stream) or max(later, key=_count_with_frames, default=None)


def judge_stacks(looks: Sequence[tuple[Case, Stacks]], cases: Sequence[Case]) -> Verdict:
    """Any of `cases` may have a rank that has exited."""
    time = min(case.start_time + stacks.t for case, stacks in looks)
    members = [member for case, stacks in looks for member in members_of(case.stream, stacks)]
    exited = [life for case in cases for life in exited_ranks(case.stream, time - case.start_time)]
    return judge(members, exited, sum(case.last("job.cpu.used_seconds") or 0 for case in cases))


def standing_stacks(stream: Stream) -> Stacks | None:
    """The stacks of a standstill that lasted until the job was told to stop, or ended."""
    history = stream.rollup.history
    stacks = next((each for each in reversed(history.stacks) if each.reason == "stall"), None)
    if stacks is None or history.resumed_t is None or history.resumed_t < stacks.t:
        return stacks
    if stream.rollup.end is None or history.resumed_t == stacks.t:
        return None
    ending = stream.duration_seconds - _ENDING_SECONDS - 2 * stream.header.interval_seconds
    return stacks if history.resumed_t >= ending else None


def _count_with_frames(stacks: Stacks) -> int:
    return sum(any(thread.frames for thread in each.threads) for each in stacks.processes)


def _stall_by_counters(case: Case) -> Stall | None:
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
        enough = _WORKED_SECONDS_UNDER_TIMEOUT if is_timed else _WORKED_SECONDS
        worked = idle.cpu_seconds >= enough
        if worked and idle.seconds >= max(_IDLE_SECONDS, usual * _TIMES_THE_LONGEST):
            return Stall(case, idle.start, idle.seconds, True, False, is_notable=True)
    return None
