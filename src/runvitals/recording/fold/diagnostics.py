"""Folds errors, crashes, stacks, last words and holders, in bounded numbers and bytes."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from runvitals.core.stacks import StackFrame, own_frame
from runvitals.recording.diagnostics import Crash, Holders, Importing, LastWords, Stacks
from runvitals.recording.events import Error
from runvitals.recording.fold import thinning
from runvitals.recording.format import Record
from runvitals.recording.rollup import Rollup
from runvitals.recording.series import add_point

_Failure = TypeVar("_Failure", Error, Crash)
_OF_RANKS_KEPT, _OF_OTHERS_KEPT, _STACKS_KEPT = 128, 48, 4
_AT_ONCE = 8  # choosing is slow, so it is done only for every so many
_ERRORS_BYTES, _CRASHES_BYTES, _STACKS_BYTES = 384 << 10, 128 << 10, 96 << 10
_WALKS_KEPT, _WALKED_KEPT = 5, 6  # walks for each process, and processes
_WALK_BYTES = 8 << 10


def add_event(rollup: Rollup, event: Record) -> None:
    history = rollup.history
    match event:
        case Error():
            history.errors.append(event)
            _bound(rollup, history.errors, thinning.short_error, _ERRORS_BYTES)
        case Crash():
            history.crashes.append(event)
            _bound(rollup, history.crashes, thinning.short_crash, _CRASHES_BYTES)
        case Stacks():
            _add_stacks(history.stacks, thinning.fitted_stacks(event, _STACKS_BYTES))
        case LastWords():
            history.last_words = event
        case Holders():
            _add_holders(history.holders, thinning.fitted_holders(event, _WALK_BYTES))
        case Importing():
            add_point(history.traces, "importing", event.t, 1)


def _bound(
    rollup: Rollup, kept: list[_Failure], shorten: Callable[[_Failure], _Failure], most_bytes: int
) -> None:
    """Thins `kept` in place. Fatal failures of ranks and the main process are counted apart."""
    if len(kept) % _AT_ONCE:
        return
    processes = (life.process for life in rollup.lives.values())
    ranks = {each.pid for each in processes if each.role in ("main", "rank")}

    def kind_of(failure: _Failure) -> Hashable:
        return failure.pid if failure.pid in ranks else None, _what_and_where(failure)

    chosen: list[_Failure] = []
    for are_ranks, most in (True, _OF_RANKS_KEPT), (False, _OF_OTHERS_KEPT):
        some = [each for each in kept if (each.pid in ranks and _is_fatal(each)) == are_ranks]
        chosen += thinning.thinned(some, kind_of, most) if len(some) >= most + _AT_ONCE else some
    kept[:] = sorted(chosen, key=lambda each: each.t)
    if (excess := thinning.size(kept) - most_bytes) <= 0:
        return
    worths = thinning.worths(kept, _what_and_where)
    least_first = sorted(range(len(kept)), key=worths.__getitem__)
    for index in least_first:
        if excess > 0:
            whole, kept[index] = kept[index], shorten(kept[index])
            excess -= thinning.size(whole) - thinning.size(kept[index])
    dropped = set()
    for index in least_first:
        if excess > 0:
            dropped.add(index)
            excess -= thinning.size(kept[index])
    kept[:] = [each for index, each in enumerate(kept) if index not in dropped]


def _add_stacks(kept: list[Stacks], new: Stacks) -> None:
    """The latest for each reason. Of those taken on errors, the first to show each error."""
    alike = [*(each for each in kept if each.reason == new.reason), new]
    if new.reason == "error":
        alike = thinning.thinned(alike, _errors_in_flight, _STACKS_KEPT)
    staying = {id(each) for each in alike[-_STACKS_KEPT:]}
    kept[:] = [each for each in [*kept, new] if each.reason != new.reason or id(each) in staying]


def _add_holders(kept: list[Holders], new: Holders) -> None:
    """The latest walks of the processes that were walked last."""
    by_pid: dict[int, list[Holders]] = {}
    for walk in [*kept, new]:
        by_pid[walk.census.pid] = [*by_pid.pop(walk.census.pid, []), walk][-_WALKS_KEPT:]
    staying = (walk for walks in list(by_pid.values())[-_WALKED_KEPT:] for walk in walks)
    kept[:] = sorted(staying, key=lambda walk: walk.t)


def _is_fatal(failure: Error | Crash) -> bool:
    return isinstance(failure, Crash) or failure.how in ("unhandled", "exit")


def _what_and_where(failure: Error | Crash) -> Hashable:
    if isinstance(failure, Crash):
        return failure.cause, *(_place(thread.frames) for thread in failure.threads[:1])
    return failure.how, *((each.type, _place(each.frames)) for each in failure.chain[:1])


def _errors_in_flight(stacks: Stacks) -> Hashable:
    threads = (thread for process in stacks.processes for thread in process.threads)
    return frozenset((e.type, _place(e.frames)) for thread in threads for e in thread.handling[:1])


def _place(frames: list[StackFrame]) -> Hashable:
    return (frame.file, frame.line) if (frame := own_frame(frames)) else None
