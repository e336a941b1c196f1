"""Finds errors that a process was still handling when its peers failed or hung.

A launcher ends a rank that is slow to clean up, so its error may reach no hook. But threads handle
harmless exceptions all the time, and only one that took a rank out of its peers' code counts.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from runvitals.analysis.case import Case
from runvitals.analysis.chains import find_fault, from_the_start, handler_index, is_unwinding
from runvitals.analysis.death_blame import UNWINDING_SECONDS
from runvitals.analysis.events import JobError, Stall
from runvitals.analysis.signatures import Origin
from runvitals.analysis.stack_groups import Member, members_of
from runvitals.analysis.standing import own_work
from runvitals.core.stacks import ExceptionInfo, StackFrame

_Frames = Sequence[StackFrame]
_ROUTINE = ("Empty", "Full", "StopIteration", "StopAsyncIteration", "GeneratorExit", "SystemExit")
_PEERS = 16  # are enough to show where the ranks were


def find_handled(errors: list[JobError], stalls: list[Stall], cases: list[Case]) -> list[JobError]:
    """The errors that no probe reported. One that was reported later is dated back instead."""
    seen = [each for case in cases for each in _being_handled(case)]
    victims = [each for each in [*errors, *(e for e, _ in seen)] if each.lacked_a_peer]
    waiting = [rank for stall in stalls for rank in _waiting_ranks(stall)]
    reported = [each for each in errors if each.how != "thread"]
    known = {(id(each.life), each.fault.identity): each for each in reported}
    times = {each.fault.identity: each.time for each in reported if not each.fault.is_remote}
    found: dict[object, JobError] = {}
    for error, member in seen:
        key, thread = (id(error.life), error.fault.identity), member.process.threads[0]
        if (same := known.get(key)) and abs(same.t - error.t) < UNWINDING_SECONDS:
            same.t = min(same.t, error.t)
        elif error.lacked_a_peer:
            found.setdefault(key, error)
        elif abs(times.get(error.fault.identity, math.inf) - error.time) < UNWINDING_SECONDS:
            found.setdefault(key, error)  # another rank has failed of the same
        elif key not in found:
            peers = _peers(error, victims, stalls, waiting)
            if _has_left(thread.handling[0], own_work(thread.frames), peers):
                found[key] = error
    return [*found.values()]


def _peers(
    error: JobError, victims: list[JobError], stalls: list[Stall], waiting: list[Member]
) -> list[_Frames]:
    """Where some of the others were, as they lost a peer or stood waiting."""
    near = (each for each in victims if abs(each.time - error.time) < UNWINDING_SECONDS)
    others = (each.fault.error.frames for each in near if each.life is not error.life)
    peers: list[_Frames] = [*islice(others, _PEERS)]
    if error.is_of_a_rank and any(each.case is error.case and each.t <= error.t for each in stalls):
        stacks = (each.process.threads[0].frames for each in waiting if each.life is not error.life)
        peers += islice(stacks, _PEERS)
    return peers


def _being_handled(case: Case) -> Iterator[tuple[JobError, Member]]:
    """The errors that main threads were handling, but for those that a fork inherited."""
    for stacks in sorted(case.history.stacks, key=lambda each: each.t):
        for member in members_of(case.stream, stacks):
            for thread in member.process.threads[:1]:
                frames, chain = own_work(thread.frames), thread.handling
                if chain and member.life and handler_index(chain[0], frames) is not None:
                    fault = find_fault([from_the_start(chain[0], frames), *chain[1:]])
                    is_routine = fault.error.type.rpartition(".")[2] in _ROUTINE
                    if not is_routine and fault.origin is not Origin.STOP:
                        yield JobError(case, stacks.t, fault, "handling", member.life), member


def _waiting_ranks(stall: Stall) -> Iterator[Member]:
    during = [each for each in stall.case.history.stacks if each.t >= stall.t][:1]
    for member in (each for stacks in during for each in members_of(stall.case.stream, stacks)):
        if member.rank is not None and member.process.threads:
            yield member


def _has_left(handled: ExceptionInfo, frames: _Frames, peers: list[_Frames]) -> bool:
    """Whether the exception came out of code that peers are still in, and this thread no longer."""
    index = handler_index(handled, frames) or 0
    lines = {_line(frame) for peer in peers for frame in peer}
    functions = {line[:2] for line in lines}
    called = [frame for frame in frames[index + 1 : index + 2] if frame.is_users_own]
    if _line(frames[index]) in lines or any(_line(each)[:2] in functions for each in called):
        # The handler goes on with their work, as when a job trains from scratch in an `except`.
        return False
    # A generator behind a `with` comes first in the traceback, and then the code of the block.
    outermost = [_line(frame) for frame in handled.frames[:2]]
    if is_unwinding(handled, frames):
        return any(line[:2] in functions for line in outermost)
    return outermost[0] in lines


def _line(frame: StackFrame) -> tuple[str, str, int]:
    """Nodes may keep the same code in different folders."""
    return frame.file.rpartition("/")[2], frame.function, frame.line
