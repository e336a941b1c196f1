"""Chooses the processes that the others are waiting for, or none if the stacks cannot tell."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from runvitals.analysis.standing import AMONG_PEERS, Standing, wait_kind

if TYPE_CHECKING:
    from runvitals.analysis.stack_groups import StackGroup


def odd_ones(groups: list[StackGroup]) -> list[StackGroup]:
    suspects = _suspects_among(groups)
    if not suspects or suspects[0].standing is Standing.STOPPED:
        return suspects
    suspects = _waiting_parents(suspects, groups) or suspects
    if len(suspects) > 1:
        return minority(suspects) or _all_if_independent(suspects)
    # One group that is in a collective may itself be waiting, for a rank that is not seen here.
    [only] = suspects
    is_every_rank = only.ranks and not any(each.ranks for each in groups if each is not only)
    may_wait_for_a_peer = only.standing in AMONG_PEERS
    is_alone = len(only.members) == 1 and (only.process.world_size or 1) == 1
    if may_wait_for_a_peer and (is_every_rank or not only.ranks) and not is_alone:
        return []
    return suspects


def _suspects_among(groups: list[StackGroup]) -> list[StackGroup]:
    """The likeliest groups to be at fault, among which only their sizes can decide."""
    groups = [each for each in groups if not _waits_for_a_stuck_holder(each, groups)] or groups
    # A program in the background, such as a `sleep`, holds up no Python that is not its parent.
    awaiting = {pid for each in groups if _awaits_others(each) for pid in each.pids}
    groups = [
        each
        for each in groups
        if each.frames or each.process.role == "main" or each.process.parent_pid in awaiting
        if each.frames or not _is_beside_python(each, groups)
    ] + [each for each in groups if each.standing is Standing.STOPPED]
    groups = list(dict.fromkeys(groups))
    ranks = [each for each in groups if each.ranks and (each.frames or each.process.missing)]
    top = max((each.standing for each in groups), default=Standing.IDLE)
    if top <= Standing.ACTIVE and any(each.standing is Standing.IN_COLLECTIVE for each in ranks):
        # A rank that is not in the collective holds it up, rather than a helper that polls.
        absent = [each for each in ranks if each.standing is not Standing.IN_COLLECTIVE]
        theirs = [each for each in groups if each.process.parent_pid in _pids(absent)]
        at_work = [each for each in theirs if each.standing >= Standing.ACTIVE]
        waits = all(map(_awaits_others, absent))
        return (at_work if waits else []) or absent or ranks
    suspects = [each for each in groups if each.standing == top]
    if top is Standing.IN_NATIVE_WAIT:
        others = [each for each in ranks if each not in suspects]
        are_in_collective = all(each.standing is Standing.IN_COLLECTIVE for each in others)
        if not are_in_collective or len(_pids(suspects)) > len(_pids(others)):
            return ranks
    if top is Standing.FOR_CHILDREN:  # and none of the children has anything to do
        return [each for each in suspects if each.own_frame]
    if top <= Standing.UNKNOWN:
        return []
    # Of parent and child that each wait for a message, the child is the one that is awaited.
    parents = {member.process.parent_pid for each in suspects for member in each.members}
    if top is Standing.FOR_MESSAGE:
        suspects = [each for each in suspects if not parents.issuperset(each.pids)] or suspects
    return [each for each in suspects if each.own_frame] or suspects


def minority(groups: list[StackGroup]) -> list[StackGroup]:
    """All but the group that has more than half of the processes. Empty if none has."""
    half = sum(len(group.members) for group in groups) / 2
    rest = [group for group in groups if len(group.members) <= half]
    return rest if len(rest) < len(groups) else []


def _waiting_parents(suspects: list[StackGroup], groups: list[StackGroup]) -> list[StackGroup]:
    """The parents that wait in the user's code, if the suspects only wait on a library's lock."""
    for each in suspects:
        is_locked = each.thread and wait_kind(each.thread) == "futex" and not each.thread.holds_gil
        if not is_locked or each.own_frame or each.ranks or each.process.forked_with_threads:
            return []
    parents = {(m.node, m.process.parent_pid) for each in suspects for m in each.members}
    return [
        each
        for each in groups
        if each.own_frame and _awaits_others(each)
        if each.thread and each.thread.activity in ("blocked", None)
        if any((m.node, m.process.pid) in parents for m in each.members)
    ]


def _all_if_independent(groups: list[StackGroup]) -> list[StackGroup]:
    """All of them if each waits for a file or a file's lock, and so for no peer. Else none."""
    kinds = {wait_kind(thread) for group in groups if (thread := group.thread)}
    return groups if kinds <= {"read", "write", "open", "disk", "file_lock"} else []


def _waits_for_a_stuck_holder(group: StackGroup, groups: list[StackGroup]) -> bool:
    wait = group.thread.wait if group.thread else None
    return any(
        wait and wait.kind == "file_lock" and set(wait.pids) & set(other.pids)
        for other in groups
        if other.standing >= Standing.ACTIVE and other.members[0].node == group.members[0].node
        if other.thread and wait_kind(other.thread) != "file_lock"
    )


def _is_beside_python(group: StackGroup, groups: list[StackGroup]) -> bool:
    """Whether a shell has started both it and the job's Python."""
    if group.process.missing:
        return False
    parent = group.process.parent_pid
    is_of_python = any(each.frames and parent in each.pids for each in groups)
    return not is_of_python and any(each.own_frame and not _awaits_others(each) for each in groups)


def _awaits_others(group: StackGroup) -> bool:
    return group.standing in (Standing.FOR_CHILDREN, Standing.FOR_MESSAGE)


def _pids(groups: Iterable[StackGroup]) -> list[int]:
    return [pid for group in groups for pid in group.pids]
