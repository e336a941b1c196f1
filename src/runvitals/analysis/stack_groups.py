"""Groups the processes that have the same stack, across nodes, and puts the odd one first."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from runvitals.analysis.odd_one import odd_ones
from runvitals.analysis.standing import (
    Standing,
    key_thread,
    own_work,
    standing_of,
    wait_kind,
)
from runvitals.analysis.wait_cycle import idle_readers, in_a_cycle
from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack, own_frame
from runvitals.recording.diagnostics import Stacks
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream


class Member(NamedTuple):
    node: str
    process: ProcessStacks
    life: Life | None = None  # if it is of a recording

    @property
    def rank(self) -> int | None:
        """The rank that it is. None for a rank's workers and helpers."""
        return self.process.rank if self.process.role in ("main", "rank") else None


class StackGroup(msgspec.Struct, eq=False):
    members: list[Member]
    standing: Standing
    is_odd: bool = False  # as far as the stacks tell, the others are waiting for these
    is_in_cycle: bool = False  # of processes that wait for each other

    @property
    def process(self) -> ProcessStacks:
        return self.members[0].process

    @property
    def thread(self) -> ThreadStack | None:
        """The thread that shows where its processes stand."""
        return key_thread(self.process)

    @property
    def frames(self) -> Sequence[StackFrame]:
        return own_work(thread.frames) if (thread := self.thread) else []

    @property
    def own_frame(self) -> StackFrame | None:
        return own_frame(self.frames)

    @property
    def pids(self) -> list[int]:
        return sorted(member.process.pid for member in self.members)

    @property
    def ranks(self) -> list[int]:
        return sorted({member.rank for member in self.members if member.rank is not None})


def members_of(stream: Stream, stacks: Stacks) -> list[Member]:
    """The processes of one record, with what their stream knows of them."""
    lives = (life for life in stream.rollup.lives.values() if life.process.t <= stacks.t + 5)
    life_of = {life.process.pid: life for life in lives}
    by_pid = {process.pid: process.threads for process in stacks.processes}
    members = []
    for process in stacks.processes:
        if process.same_as is not None:
            threads = by_pid.get(process.same_as, [])
            process = msgspec.structs.replace(process, threads=threads, same_as=None)
        if (life := life_of.get(process.pid)) and process.role is None:
            names = ("name", "parent_pid", "role", "rank")
            known = {name: getattr(life.process, name) for name in names}
            process = msgspec.structs.replace(process, **known)
        members.append(Member(stream.header.node, process, life))
    return members


def group_stacks(members: Iterable[Member]) -> list[StackGroup]:
    """The odd one comes first and is marked, unless the stacks cannot tell which that is."""
    members = list(members)
    parents = {(member.node, member.process.parent_pid) for member in members}
    alike: dict[object, StackGroup] = {}
    for member in members:
        standing = standing_of(member.process, (member.node, member.process.pid) in parents)
        key = standing, member.rank is None, place_of(member.process, standing)
        alike.setdefault(key, StackGroup([], standing)).members.append(member)
    groups = sorted(alike.values(), key=lambda group: (-group.standing, len(group.members)))
    cycle = in_a_cycle(groups)
    for group in cycle:
        group.is_in_cycle = True
    for group in idle_readers(cycle) or odd_ones(groups):
        group.is_odd = True
    return sorted(groups, key=lambda group: (not group.is_odd, not group.ranks))


def place_of(process: ProcessStacks, standing: Standing) -> object:
    """Equal for processes with the same stack. Nodes may keep the code in different folders."""
    thread = key_thread(process)
    if thread is None or not thread.frames:
        return process.name, process.missing, thread and wait_kind(thread)
    frames = own_work(thread.frames)
    if standing is Standing.IDLE:  # of a pool's workers, one waits on the pipe and the rest for it
        frames = frames[:3]
    return tuple((os.path.basename(frame.file), frame.line, frame.function) for frame in frames)


def groups_as_json(groups: Iterable[StackGroup]) -> list[dict[str, object]]:
    """`threads` are those of each group's first process, with the one that matters first."""
    return [
        {
            "pids": group.pids,
            "ranks": group.ranks,
            "nodes": sorted({member.node for member in group.members}),
            "name": group.process.name,
            "odd": group.is_odd,
            "threads": msgspec.json.decode(msgspec.json.encode(threads_of(group))),
            **({"missing": group.process.missing} if group.process.missing else {}),
        }
        for group in groups
    ]


def threads_of(group: StackGroup) -> list[ThreadStack]:
    key = group.thread
    return sorted(group.process.threads, key=lambda thread: thread is not key)
