"""Finds processes that wait for each other, through pipes, locks and the ends of children."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runvitals.analysis.standing import Standing, is_joining, is_sending, key_thread, wait_kind
from runvitals.core.stacks import own_frame

if TYPE_CHECKING:
    from runvitals.analysis.stack_groups import Member, StackGroup

_Process = tuple[str, int]  # its node and PID
_WAITING = (Standing.BLOCKED, Standing.FOR_MESSAGE, Standing.FOR_CHILDREN)
_MOST_PROCESSES = 512  # the search takes time by the square of their number


def in_a_cycle(groups: list[StackGroup]) -> list[StackGroup]:
    """The groups that wait for each other.

    A process that waits for any of several, as for a pipe's readers, counts only if all of them do.
    """
    members = [member for each in groups if each.standing in _WAITING for member in each.members]
    everyone = [member for each in groups for member in each.members]
    awaited = {_key(each): _awaited_by(each, everyone) for each in members[:_MOST_PROCESSES]}
    while True:
        wanted = {other for others in awaited.values() for other in others}
        kept = {
            process: others
            for process, others in awaited.items()
            if process in wanted and others and others <= awaited.keys()
        }
        if len(kept) == len(awaited):
            return [each for each in groups if any(_key(m) in kept for m in each.members)]
        awaited = kept


def idle_readers(cycle: list[StackGroup]) -> list[StackGroup]:
    """Those whose own code could break the cycle, by reading a pipe that is full."""
    threads = ((m.node, key_thread(m.process)) for each in cycle for m in each.members)
    waits = ((node, thread.wait) for node, thread in threads if thread and thread.wait)
    readers = {(node, pid) for node, w in waits if w.kind == "pipe_write" for pid in w.pids}
    groups = [each for each in cycle if each.own_frame and readers & set(map(_key, each.members))]
    # A fork has both ends of its parent's pipes, and may read neither.
    return [e for e in groups if e.thread and not is_sending(e.thread)] or groups


def _awaited_by(member: Member, everyone: list[Member]) -> set[_Process]:
    thread, pid = key_thread(member.process), member.process.pid
    if thread is None or thread.wait is None:
        return set()
    near = [each for each in everyone if each.node == member.node and each is not member]
    if thread.wait.pids:
        pids = set(thread.wait.pids) - {pid}
        if any(each.process.pid in pids and _has_more_threads(each) for each in near):
            return set()
        return {(member.node, each) for each in pids}
    if is_joining(thread):  # with a timeout, so the kernel does not say whom
        children = (each for each in near if each.process.parent_pid == pid)
        return {_key(each) for each in children if _is_writing(each)}
    if is_sending(thread) and wait_kind(thread) == "futex":  # a queue lets one write at a time
        siblings = (each for each in near if each.process.parent_pid == member.process.parent_pid)
        return {_key(each) for each in siblings if _is_writing(each)}
    return set()


def _has_more_threads(member: Member) -> bool:
    """Whether it has another thread of the user's, which may read the pipe or release the lock."""
    return sum(bool(own_frame(thread.frames)) for thread in member.process.threads) > 1


def _is_writing(member: Member) -> bool:
    thread = key_thread(member.process)
    return thread is not None and wait_kind(thread) == "pipe_write"


def _key(member: Member) -> _Process:
    return member.node, member.process.pid
