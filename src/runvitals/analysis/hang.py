"""Judges from a job's stacks whether it hangs, for the recorder's warning and for the finding."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from runvitals.analysis.stack_groups import Member, StackGroup, group_stacks
from runvitals.analysis.standing import (
    AMONG_PEERS,
    Standing,
    is_parked,
    is_waiting_by_choice,
    key_thread,
    wait_kind,
)
from runvitals.core.stacks import ThreadStack
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream

# How long a job must stand still before it is said to hang.
_DEADLOCK_SECONDS, _BLOCKED_SECONDS, _SPINNING_SECONDS = 15, 25, 40
_DOUBTFUL_SECONDS = 300  # in a wait that healthy jobs have too, such as for a server or a disk
# Less is enough for a job that someone then had to stop.
_IF_STOPPED_SECONDS, _IF_STOPPED_AND_DOUBTFUL_SECONDS = 20, 30
WORKED_SECONDS = 0.2  # of CPU time; a job that has used less was only waiting all along
_GONE_SECONDS = 5
_COMPILER = re.compile(r"/(torch/(_dynamo|_inductor|fx|jit)|triton|jax|numba|llvmlite|torch_xla)/")
_REGEX = re.compile(r"/re(/__init__)?\.py$")


class Verdict(NamedTuple):
    # "stuck" is a hang if it lasts, "waiting" is for a client or a user, and "unsure" may be work.
    kind: Literal["stuck", "waiting", "unsure"]
    groups: list[StackGroup]
    seconds: float = 0.0  # for which it had stood so
    patience_seconds: float = math.inf  # for which it must stand so, to be called a hang
    lost: Sequence[Life] = ()  # the ranks that have exited, if the others wait for them
    is_one_sided: bool = False  # ranks stand still, but the one that they wait for does not

    @property
    def odd(self) -> list[StackGroup]:
        return [group for group in self.groups if group.is_odd]

    @property
    def cycle(self) -> list[StackGroup]:
        return [group for group in self.groups if group.is_in_cycle]

    @property
    def seconds_if_stopped(self) -> float:
        """The shorter wait that makes it a hang in a job that was then ended."""
        if self.patience_seconds >= _DOUBTFUL_SECONDS:
            return _IF_STOPPED_AND_DOUBTFUL_SECONDS
        return min(self.patience_seconds, _IF_STOPPED_SECONDS)


def judge(members: Iterable[Member], exited: Sequence[Life] = (), worked: float = 0) -> Verdict:
    """`exited` has the job's ranks that have ended, and `worked` its CPU time."""
    groups = group_stacks(members)
    ranks = [each for each in groups if each.ranks and each.standing > Standing.FOR_CHILDREN]
    peers = [each for each in groups if each.standing in AMONG_PEERS]
    present = {rank for each in groups for rank in each.ranks}
    lost = [life for life in exited if life.process.rank not in present]
    if not (peers and all(each in peers for each in ranks)):
        lost = []
    for group in groups if lost else ():
        group.is_odd = False
    odd = [each for each in groups if each.is_odd]
    blocked = [each for each in groups if each.standing is Standing.BLOCKED]
    suspects = [each for each in blocked if each.is_in_cycle] or odd or peers or blocked
    seconds, peer_seconds = _held_seconds(suspects), _held_seconds(peers)
    if _is_waiting_for_outside(groups, suspects if seconds is not None else peers):
        return Verdict("waiting", groups)
    if seconds is None:
        if peer_seconds is None or not odd:
            return Verdict("unsure", groups)
        patience = math.inf if any(map(may_be_progressing, odd)) else _DOUBTFUL_SECONDS
        return Verdict("stuck", groups, peer_seconds, patience, is_one_sided=True)
    if peer_seconds is None and _may_be_a_bystander(groups, suspects, worked):
        return Verdict("unsure", groups)
    patience = min(_patience(each, groups) for each in suspects)
    world_size = max((each.process.world_size or 0 for each in groups), default=0)
    if not (odd or lost) and len(present) < world_size:  # a rank elsewhere may be at work
        patience = _DOUBTFUL_SECONDS
    if all(each.standing is Standing.STOPPED for each in groups):  # as after Ctrl-Z
        patience = math.inf
    return Verdict("stuck", groups, seconds, patience, lost)


def exited_ranks(stream: Stream, t: float) -> list[Life]:
    """The ranks that had ended well before `t`, other than by being told to."""
    deaths = (each.death for each in stream.rollup.history.deaths)
    told = {death.pid for death in deaths if death.cause in ("SIGTERM", "SIGINT", "SIGHUP")}
    return [
        life
        for life in stream.trainers.values()
        if life.exit_t is not None and life.exit_t < t - _GONE_SECONDS
        if life.process.pid not in told
    ]


def may_be_progressing(group: StackGroup) -> bool:
    """Whether it may be at real work, such as an evaluation or a compilation."""
    thread = group.thread
    if thread is None or not group.own_frame or _COMPILER.search(group.frames[-1].file):
        return True
    return thread.activity in ("working", None) and wait_kind(thread) != "sleep"


def _held_seconds(groups: Sequence[StackGroup]) -> float | None:
    """For how long none of them has moved. None if any is moving."""
    pairs = [(each, key_thread(member.process)) for each in groups for member in each.members]
    held = [thread.activity_seconds for each, thread in pairs if thread and _is_held(each, thread)]
    return min(held) if held and len(held) == len(pairs) else None


def _is_held(group: StackGroup, thread: ThreadStack) -> bool:
    if group.standing is Standing.ACTIVE or thread.activity is None:
        return False
    if wait_kind(thread) == "file_lock":  # which it may be trying again and again
        return True
    if thread.activity == "computing":  # in one call, or in a driver's wait for the device
        return thread.holds_gil or (group.process.uses_gpu and group.standing in AMONG_PEERS)
    return thread.activity in ("blocked", "spinning")


def _is_working(group: StackGroup) -> bool:
    threads = (key_thread(member.process) for member in group.members)
    return any(each is None or each.activity in ("working", "computing", None) for each in threads)


def _is_waiting_for_outside(groups: list[StackGroup], held: list[StackGroup]) -> bool:
    """Whether the job waits for a client. A server beside it, like a dashboard, does not count."""
    above = _ancestors(groups, held)
    return any(
        not held or each.ranks or above & set(each.pids)
        for each in groups
        if each.standing is Standing.FOR_OUTSIDE
    )


def _may_be_a_bystander(groups: list[StackGroup], held: list[StackGroup], worked: float) -> bool:
    """Whether the job may be getting on without the processes that stand still."""
    if any(each.standing is Standing.STOPPED for each in held):
        return False
    pids = {pid for each in held for pid in each.pids}
    others = [each for each in groups if each not in held]
    if all(each.standing is Standing.FOR_CHILDREN for each in held):
        # Such a child may be waiting for work that goes on elsewhere, as `ssh` does.
        return any(not each.frames and each.process.parent_pid in pids for each in others)
    active = [each for each in others if each.standing is Standing.ACTIVE]
    if all(each.thread and is_waiting_by_choice(each.thread) for each in held):
        is_alone = all(each.standing <= Standing.UNKNOWN and not each.own_frame for each in others)
        is_idle = worked < WORKED_SECONDS and all(e.thread and is_parked(e.thread) for e in held)
        return bool(active) or (is_alone and (is_idle or not held[0].frames))
    return any(_is_working(each) and not pids & _ancestors(groups, [each]) for each in active)


def _patience(group: StackGroup, groups: list[StackGroup]) -> float:
    if (thread := group.thread) is None:
        return _DOUBTFUL_SECONDS
    kind = wait_kind(thread)
    if thread.activity == "spinning":
        return _SPINNING_SECONDS
    if thread.activity == "computing":
        is_known = not thread.holds_gil or _REGEX.search(thread.frames[-1].file)
        return _SPINNING_SECONDS if is_known else _DOUBTFUL_SECONDS
    if thread.holds_gil or kind == "stopped" or group.standing in AMONG_PEERS:
        return _DEADLOCK_SECONDS
    if kind == "file_lock" and thread.wait:
        inside = {pid for each in groups for pid in each.pids}
        if thread.wait.pids:  # a holder outside the job may be at work
            return _DEADLOCK_SECONDS if inside.issuperset(thread.wait.pids) else _BLOCKED_SECONDS
    is_doubtful = kind in ("socket", "poll", "write", "disk", "signal")
    is_doubtful = is_doubtful and group.standing is not Standing.FOR_MESSAGE
    return _DOUBTFUL_SECONDS if is_doubtful else _BLOCKED_SECONDS


def _ancestors(groups: list[StackGroup], of: list[StackGroup]) -> set[int]:
    parents = {m.process.pid: m.process.parent_pid for group in groups for m in group.members}
    found: set[int] = set()
    for pid in (pid for group in of for pid in group.pids):
        while (parent := parents.get(pid)) is not None and parent not in found:
            found.add(pid := parent)
    return found
