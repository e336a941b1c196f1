"""Finds the ranks that a collective waited for until it timed out."""

from collections.abc import Iterator

from runvitals.analysis.case import LOADER_NAME, Case
from runvitals.analysis.events import Absence, JobError
from runvitals.analysis.lag import all_ranks, awaited_by
from runvitals.analysis.odd_one import minority
from runvitals.analysis.saved_stacks import standing_stacks
from runvitals.analysis.signatures import Origin
from runvitals.analysis.stack_groups import Member, StackGroup, group_stacks, members_of
from runvitals.analysis.standing import Standing
from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack
from runvitals.recording.rollup import Life

_ALIKE_SECONDS = 5  # ranks that waited together give up together
_NEAR_SECONDS = 10  # in which stacks still show where a rank was


def find_absence(errors: list[JobError], cases: list[Case]) -> Iterator[Absence]:
    fatal = sorted((each for each in errors if each.could_be_fatal), key=lambda each: each.time)
    timeouts = [each for each in fatal if each.origin is Origin.TIMEOUT]
    if not timeouts:
        return
    first = timeouts[0]
    # A rank that comes late finds that its peers have gone.
    lost = [each for each in fatal if each.origin is Origin.PEER]
    waiters = timeouts + [each for each in lost if each.time - first.time < _ALIKE_SECONDS]
    members = {id(each.life): each for case in cases for each in _members(case, first.time)}
    for error in waiters:  # its stack is gone, or shows only its clean-up
        if error.life and (frames := error.fault.error.frames or _as_it_aborted(error)):
            members[id(error.life)] = _member(error.case, error.life, frames)
    groups = group_stacks(members.values())
    absent = _absent(groups, waiters) or _not_blocked(
        first, {*members, *(id(e.life) for e in waiters)}
    )
    for group in groups:
        group.is_odd = any(each.life is late.life for each in group.members for late in absent)
    groups.sort(key=lambda group: (not group.is_odd, not group.ranks))
    its = (case for case in cases if absent and absent[0].life and case.has(absent[0].life))
    case = next(its, first.case)
    t = first.time - case.start_time - 0.001  # so that it sorts before the timeouts
    yield Absence(case, t, timeouts, absent, groups, could_be_fatal=True, is_notable=True)


def _members(case: Case, time: float) -> Iterator[Member]:
    """Each process as it stood at about that time. The nearest stacks come last, and so win."""
    t = time - case.start_time
    near = [each for each in case.history.stacks if abs(each.t - t) <= _NEAR_SECONDS]
    near.sort(key=lambda each: abs(each.t - t), reverse=True)
    for stacks in filter(None, [standing_stacks(case.stream), *near]):
        for member in members_of(case.stream, stacks):
            if member.life and member.process.threads and member.process.threads[0].frames:
                yield member


def _as_it_aborted(error: JobError) -> list[StackFrame]:
    """The frames of its process's crash, for a watchdog's error that has no traceback."""
    crashes = (each for each in error.case.history.crashes if each.pid == error.pid)
    return next((thread.frames for crash in crashes for thread in crash.threads[:1]), [])


def _member(case: Case, life: Life, frames: list[StackFrame]) -> Member:
    its, thread = life.process, ThreadStack("MainThread", frames)
    process = ProcessStacks(its.pid, [thread], name=its.name, parent_pid=its.parent_pid)
    process.role, process.rank = its.role, its.rank
    return Member(case.node, process, life)


def _absent(groups: list[StackGroup], waiters: list[JobError]) -> list[Member]:
    """The ranks that did not come to the collective. Empty if the stacks cannot tell."""
    waiting = {id(error.life) for error in waiters}
    peers = [each for each in groups if _are_peers(each, waiting, waiters)]
    silent = [each for each in peers if not any(id(m.life) in waiting for m in each.members)]
    suspects = [each for each in silent if each.standing is not Standing.IN_COLLECTIVE]
    # On a GPU a rank waits in whatever follows the collective, so those may be waiting too.
    if len(silent) == len(peers):  # nothing shows where those that timed out stood
        suspects = minority(suspects)
    elif not suspects:  # they may be in different collectives
        suspects = minority(peers)
    return [member for group in suspects for member in group.members]


def _are_peers(group: StackGroup, waiting: set[int], waiters: list[JobError]) -> bool:
    """Whether the group is of ranks. Where none has a number, ranks run the waiters' code."""
    if group.ranks or any(id(member.life) in waiting for member in group.members):
        return True
    if any(error.life and error.life.process.rank is not None for error in waiters):
        return False
    theirs = (frame for error in waiters for frame in error.fault.error.frames)
    functions = {frame.function for frame in theirs if frame.is_users_own}
    is_at_work = group.standing > Standing.FOR_CHILDREN and group.process.name != LOADER_NAME
    return is_at_work and any(frame.function in functions for frame in group.frames)


def _not_blocked(first: JobError, known: set[int]) -> list[Member]:
    """The ranks without stacks that were not waiting, by the samples of their waits."""
    late = awaited_by(first.life, all_ranks(first.case), first.time) if first.life else []
    return [_member(rank.case, rank.life, []) for rank in late if id(rank.life) not in known]
