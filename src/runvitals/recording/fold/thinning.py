"""Chooses which failures a roll-up keeps, and shortens those that it has no room for."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from runvitals.core.stacks import ExceptionInfo, ProcessStacks, StackFrame, ThreadStack, own_frame
from runvitals.recording.diagnostics import Crash, Holders, Stacks, bytes_of
from runvitals.recording.events import Error
from runvitals.recording.format import Timed

_Record = TypeVar("_Record", bound=Timed)
_INNER_FRAMES, _MESSAGE_CHARACTERS, _THREADS = 4, 600, 4


def worths(records: Sequence[_Record], kind_of: Callable[[_Record], Hashable]) -> list[float]:
    """How much each record, given in order of time, is worth keeping.

    That is the calm before it divided by its age, so the start of the latest trouble stays and
    repeats thin out. The first of each kind is worth more than any repeat.
    """
    values: list[float] = []
    latest_of_kind: dict[Hashable, float] = {}
    previous = float("-inf")
    for record in records:
        age, kind = records[-1].t - record.t + 1, kind_of(record)
        calm = record.t - latest_of_kind.get(kind, previous)
        values.append(min(calm / age, 1) + (kind not in latest_of_kind))
        previous = latest_of_kind[kind] = record.t
    return values


def thinned(
    records: Sequence[_Record], kind_of: Callable[[_Record], Hashable], most: int
) -> list[_Record]:
    """The `most` that are worth most. The latest quarter of those stays in any case."""
    kept = sorted(records, key=lambda record: record.t)
    kinds = {id(record): kind_of(record) for record in kept}
    while len(kept) > most:
        older = worths(kept, lambda record: kinds[id(record)])[: -max(1, most // 4)]
        del kept[older.index(min(older))]
    return kept


def size(value: object) -> int:
    return len(msgspec.json.encode(value))


def short_error(error: Error) -> Error:
    return replace(error, chain=_short_chain(error.chain))


def short_crash(crash: Crash) -> Crash:
    return replace(crash, threads=[_short_thread(each) for each in crash.threads[:_THREADS]])


def fitted_stacks(stacks: Stacks, most_bytes: int) -> Stacks:
    """Side threads go first, then the middles of stacks, and then the least telling processes."""
    processes = stacks.processes
    for shorten in (_without_side_threads, _short_process):
        if size(processes) > most_bytes:
            processes = [shorten(process) for process in processes]
    kept = set()
    for process in sorted(processes, key=lambda each: (not _is_handling(each), each.rank is None)):
        if (most_bytes := most_bytes - size(process)) >= 0:
            kept.add(process.pid)
    whole = [each for each in processes if {each.pid, each.same_as or each.pid} <= kept]
    return replace(stacks, processes=whole)


def fitted_holders(walk: Holders, most_bytes: int) -> Holders:
    """The smallest holders go. The host's and the devices' are ranked apart, as either may leak."""
    holders = walk.census.holders
    place: dict[int, int] = {}
    for on_device in (False, True):
        sizes = {index: bytes_of(each, on_device) for index, each in enumerate(holders)}
        for rank, index in enumerate(sorted(sizes, key=sizes.__getitem__, reverse=True)):
            if sizes[index]:
                place[index] = min(rank, place.get(index, rank))
    # A graph keeps far more than its bytes show.
    place |= {index: 0 for index, each in enumerate(holders) if each.keeps_graphs and each.items}
    kept = []
    for index in sorted(place, key=place.__getitem__):
        if (most_bytes := most_bytes - size(holders[index])) >= 0:
            kept.append(holders[index])
    return replace(walk, census=replace(walk.census, holders=kept))


def _is_handling(process: ProcessStacks) -> bool:
    return any(thread.handling for thread in process.threads)


def _without_side_threads(process: ProcessStacks) -> ProcessStacks:
    telling = (t for t in process.threads[1:] if t.handling or t.holds_gil or own_frame(t.frames))
    return replace(process, threads=[*process.threads[:1], *telling])


def _short_process(process: ProcessStacks) -> ProcessStacks:
    return replace(process, threads=[_short_thread(each) for each in process.threads[:_THREADS]])


def _short_thread(thread: ThreadStack) -> ThreadStack:
    frames, handling = _short_frames(thread.frames), _short_chain(thread.handling)
    return replace(thread, frames=frames, handling=handling)


def _short_chain(chain: list[ExceptionInfo]) -> list[ExceptionInfo]:
    return [
        replace(each, message=_short_text(each.message), frames=_short_frames(each.frames))
        for each in chain[:1] + chain[1:][-1:]
    ]


def _short_frames(frames: list[StackFrame]) -> list[StackFrame]:
    own = [frame for frame in frames[:-_INNER_FRAMES] if frame.is_users_own]
    return own[-2:] + frames[-_INNER_FRAMES:]


def _short_text(text: str) -> str:
    half = _MESSAGE_CHARACTERS // 2
    return text if len(text) <= _MESSAGE_CHARACTERS else f"{text[: half - 5]} ... {text[-half:]}"
