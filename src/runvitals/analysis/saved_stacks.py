"""Chooses among the stacks that a recorder saved, and tells from them how the job ended."""

from collections.abc import Sequence

from runvitals.analysis.case import Case
from runvitals.analysis.death_blame import CRASHES
from runvitals.analysis.hang import Verdict, exited_ranks, judge
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.stack_groups import members_of
from runvitals.recording.diagnostics import Stacks
from runvitals.recording.stream import Stream

_ENDING_SECONDS = 10  # a job that moves this late is only shutting down
_STOPPING_SECONDS = 90  # which covers the grace periods of launchers and schedulers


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


def stacks_at_the_stop(case: Case) -> Stacks | None:
    """The stacks taken as the job was told to stop, if it then ended, and not well."""
    stops = (each for each in reversed(case.history.stacks) if each.reason == "stop")
    last = next((each for each in stops if case.end_t - each.t < _STOPPING_SECONDS), None)
    return None if case.outcome.kind in ("ok", "running") else last


def stacks_since(case: Case, t: float) -> Stacks | None:
    """The stacks that best show where a stream has stood since `t`."""
    later = (each for each in reversed(case.history.stacks) if each.t >= t)
    return standing_stacks(case.stream) or max(later, key=_count_with_frames, default=None)


def judge_stacks(taken: Sequence[tuple[Case, Stacks]], cases: Sequence[Case]) -> Verdict:
    """Judge the stacks of several streams together. `cases` show which ranks have exited."""
    time = min(case.start_time + stacks.t for case, stacks in taken)
    members = [member for case, stacks in taken for member in members_of(case.stream, stacks)]
    exited = [life for case in cases for life in exited_ranks(case.stream, time - case.start_time)]
    return judge(members, exited, sum(case.last("job.cpu.used_seconds") or 0 for case in cases))


def was_waiting_for_outside(case: Case) -> bool:
    """Whether it was idle at its end, as a server or a prompt is."""
    stacks = standing_stacks(case.stream)
    return stacks is not None and judge_stacks([(case, stacks)], [case]).kind == "waiting"


def was_ended_from_outside(case: Case) -> bool:
    """Whether a signal or `timeout` ended it. A launcher that gets one exits with its own code."""
    outcome = case.outcome
    if outcome.kind == "signal":
        return outcome.signal_name not in CRASHES
    if outcome.kind == "cut_off" or outcome.exit_code == TIMED_OUT:
        return True
    return stacks_at_the_stop(case) is not None


def _count_with_frames(stacks: Stacks) -> int:
    return sum(any(thread.frames for thread in each.threads) for each in stacks.processes)
