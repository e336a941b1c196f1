"""Says who the processes of a group are, where they stand, and what they wait for."""

import os
from collections.abc import Sequence

from runvitals.analysis.case import LOADER_NAME
from runvitals.analysis.stack_groups import StackGroup
from runvitals.analysis.standing import (
    LONG_SLEEP_SECONDS,
    Standing,
    is_sending,
    library_calls,
    wait_kind,
)
from runvitals.core.stacks import StackFrame, ThreadStack, Wait
from runvitals.core.units import rank_ranges

_LINES, _PIDS_NAMED, _RANKS_CHARACTERS = 6, 3, 16
_WAITS = {
    "stopped": "stopped by a signal or a debugger",
    "read": "in a read of {path}",
    "write": "in a write to {path}",
    "open": "opening {path}",
    "disk": "waiting for a disk or a driver",
    "file_lock": "waiting for the lock on {path}",
    "pipe_read": "reading from an empty pipe",
    "pipe_write": "writing to a full pipe",
    "socket": "waiting on a socket",
    "accept": "waiting for a connection",
    "input": "waiting for input",
    "child": "waiting for a child",
    "signal": "waiting for a signal",
    "futex": "waiting on a lock",
    "poll": "waiting in poll",
    "sleep": "asleep",
}
_OTHER_PARTY = {
    "file_lock": "which {} holds",
    "pipe_read": "which {} could write to",
    "pipe_write": "which {} does not read",
}


def group_lines(groups: Sequence[StackGroup]) -> list[str]:
    """Indented and aligned, for a finding's details. Idle workers and helpers are left out."""
    telling = [each for each in groups if each.standing is not Standing.IDLE] or groups
    if any(each.ranks or each.own_frame for each in telling):  # then launchers and shells are too
        telling = [each for each in telling if each.own_frame or each.ranks or _is_suspect(each)]
    rows = [(who(group), where(group)) for group in telling[:_LINES]]
    width = max((len(label) for label, _ in rows), default=0)
    more = sum(len(group.members) for group in telling[_LINES:])
    rest = [f"  and {more} more elsewhere"] * bool(more)
    return [f"  {label.ljust(width)}    {place}" for label, place in rows] + rest


def who(group: StackGroup) -> str:
    """Such as "rank 5", "ranks 0-4, 6", "worker of rank 1 (pid 41)" or "4 workers"."""
    process, count = group.process, len(group.members)
    if group.ranks:
        ranges = rank_ranges(group.ranks)
        if len(group.ranks) == 1:
            return f"rank {ranges}"
        return f"ranks {ranges}" if len(ranges) <= _RANKS_CHARACTERS else f"{count} ranks"
    is_worker = process.role == "worker"
    noun = "DataLoader worker" if process.name == LOADER_NAME else "worker"
    if count > 1:
        return f"{count} {noun}s" if is_worker else f"{count} {process.name or 'other'} processes"
    if not is_worker:
        noun = "main process" if process.role == "main" and group.frames else process.name or "?"
    of_rank = f" of rank {process.rank}" * (process.rank is not None)
    return f"{noun}{of_rank} (pid {process.pid})"


def where(group: StackGroup) -> str:
    """Such as "data.py:88 in open_shard, in a read of /lustre/0412.tar"."""
    thread, frames = group.thread, group.frames
    if thread is None or not frames:
        state = doing(thread) if thread else None
        why = group.process.missing and f"no stacks: {group.process.missing}"
        return "; ".join(filter(None, [state, why])) or "not known"
    parts = [line_of(group)]
    if is_sending(thread) and not group.own_frame:
        parts = ["sending what was put on a queue"]
    elif thread is not group.process.threads[0]:
        parts[0] += f", on thread {thread.name}"
    call = _call(frames) if group.own_frame else None
    # How a library waits is its own business, unless that names a file or a process.
    is_plain = wait_kind(thread) in ("futex", "poll", "sleep", "running") and not thread.holds_gil
    state = None if call and is_plain else doing(thread)
    return ", ".join([*parts, *filter(None, [call and f"in {call}", state])])


def line_of(group: StackGroup) -> str:
    """Such as "data.py:88 in open_shard". The group must have frames."""
    frame = group.own_frame or group.frames[-1]
    return f"{os.path.basename(frame.file)}:{frame.line} in {frame.function}"


def doing(thread: ThreadStack) -> str | None:
    """What the kernel says of it, in words."""
    state = _describe_wait(thread.wait) if thread.wait else None
    if thread.holds_gil:
        return "in native code that holds the GIL" + f", {state}" * bool(state)
    if thread.activity == "spinning":
        return "spinning in native code"
    return "running" if wait_kind(thread) == "running" else state


def _describe_wait(wait: Wait) -> str | None:
    if (words := _WAITS.get(wait.kind)) is None:
        return None
    words = words.format(path=wait.path or "a file")
    if (wait.seconds_left or 0) >= LONG_SLEEP_SECONDS:
        return "in a long sleep"
    if wait.kind == "child" and wait.pids:
        return f"waiting for pid {wait.pids[0]}"
    if wait.pids and wait.kind in _OTHER_PARTY:
        pids = " or ".join(map(str, wait.pids[:_PIDS_NAMED]))
        words += ", " + _OTHER_PARTY[wait.kind].format(f"pid {pids}")
    return words


def _call(frames: Sequence[StackFrame]) -> str | None:
    """The library's function that the user's code called, past any decorator."""
    names = (frame.function for frame in library_calls(frames))
    return next((name for name in names if not name.endswith(("wrapper", "_context"))), None)


def _is_suspect(group: StackGroup) -> bool:
    return group.is_odd or group.standing >= Standing.BLOCKED or bool(group.process.missing)
