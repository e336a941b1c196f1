"""Picks, from an exception and its causes, the one that tells what went wrong."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from runvitals.analysis.signatures import UNKNOWN, Origin, Signature, signature_of
from runvitals.analysis.tracebacks import parse_tracebacks, split_labels
from runvitals.core.stacks import ExceptionInfo, StackFrame, own_frame

# How DataLoader, `mp.spawn` and Ray introduce a worker's traceback. Pools wrap it in a class.
_HOLDS_A_TRACEBACK = re.compile(r"Original Traceback|-- Process \d+ terminated with|ray::")
_RAYS_PID = re.compile(r"\(pid=(\d{1,9}),")
_FROM_OUTSIDE = (Origin.PEER, Origin.TIMEOUT, Origin.STOP)
_NESTING = 4  # tracebacks within the messages of tracebacks


class Fault(NamedTuple):
    """The exception of a chain that is to be reported, and how it relates to the rest."""

    error: ExceptionInfo  # its frames start where its thread did
    signature: Signature
    chain: list[ExceptionInfo]  # as Python prints it, last first
    is_remote: bool = False  # a worker raised it, and this process raised it again
    remote_pid: int | None = None
    hidden_by: ExceptionInfo | None = None  # what was raised as it unwound, or in its stead
    context: ExceptionInfo | None = None  # what was being handled when it was raised

    @property
    def origin(self) -> Origin:
        return self.signature.origin

    @property
    def frame(self) -> StackFrame | None:
        """Where a worker ran none of the user's code, the line that gave it the work."""
        errors = [self.error, *self.chain] if self.is_remote else [self.error]
        own = (own_frame(each.frames) for each in errors)
        return next(filter(None, own), frame_to_show(self.error.frames))

    @property
    def identity(self) -> tuple[object, ...]:
        return identity(self.error)


def identity(error: ExceptionInfo) -> tuple[object, ...]:
    """Equal for one error in several ranks, whose paths and figures may differ."""
    frame, name = frame_to_show(error.frames), error.type.rpartition(".")[2]
    return (name, os.path.basename(frame.file), frame.line) if frame else (name,)


def frame_to_show(frames: Sequence[StackFrame]) -> StackFrame | None:
    """The innermost of the user's own, or else the innermost."""
    return own_frame(frames) or (frames[-1] if frames else None)


def find_fault(chain: list[ExceptionInfo], nesting: int = 0) -> Fault:
    """Follows a chain back from its last exception, for as long as each came of its cause."""
    error, context = chain[0], None
    for depth, cause in enumerate([*chain[1:], None]):
        if nesting < _NESTING and (remote := _remote_chain(error, cause)):
            fault = find_fault(remote, nesting + 1)
            pids = [fault.remote_pid, *map(int, _RAYS_PID.findall(error.message)[-1:])]
            whole, pid = [*chain[: depth + 1], *fault.chain], next(filter(None, pids), None)
            return fault._replace(chain=whole, is_remote=True, remote_pid=pid)
        if cause is None or not _came_of(error, cause):
            context = cause
            break
        error = from_the_start(cause, error.frames)
    signature = signature_of(error)
    if signature is UNKNOWN and context and _is_translation(error, context):
        signature = signature_of(context)
    return Fault(error, signature, chain, False, None, chain[0] if depth else None, context)


def handler_index(handled: ExceptionInfo, frames: Sequence[StackFrame]) -> int | None:
    """Which of a thread's frames is handling it. Its own traceback reaches only up to there."""
    for handler in handled.frames[:1]:
        for index, frame in enumerate(frames):
            if (frame.file, frame.function) == (handler.file, handler.function):
                return index
    return None


def is_unwinding(handled: ExceptionInfo, frames: Sequence[StackFrame]) -> bool:
    """Whether these frames are a `finally` or an `__exit__` that the exception is passing."""
    if (index := handler_index(handled, frames)) is None:
        return False
    called = [frame.function for frame in frames[index + 1 : index + 2]]
    return frames[index].is_in_cleanup or called in (["__exit__"], ["__aexit__"])


def from_the_start(handled: ExceptionInfo, frames: Sequence[StackFrame]) -> ExceptionInfo:
    """The exception, with the thread's frames outside its handler put before its own."""
    outer = frames[: handler_index(handled, frames) or 0]
    return msgspec.structs.replace(handled, frames=[*outer, *handled.frames])


def _came_of(error: ExceptionInfo, cause: ExceptionInfo) -> bool:
    """Whether `cause` is the real fault. If not, a fallback failed or `error` says it better."""
    signature, its_signature = signature_of(error), signature_of(cause)
    if its_signature.origin in _FROM_OUTSIDE or cause.relation == "member":
        return True
    if signature.origin is Origin.STOP:
        return False
    has_a_line_of_its_own = own_frame(cause.frames[1:]) is not None
    if _is_translation(error, cause):
        return has_a_line_of_its_own or its_signature.origin is Origin.CHILD
    is_the_same_failure = signature.origin is Origin.OWN and signature is not UNKNOWN
    says_less = is_the_same_failure and its_signature is UNKNOWN and not own_frame(cause.frames)
    return is_unwinding(cause, error.frames) and not says_less


def _is_translation(error: ExceptionInfo, cause: ExceptionInfo) -> bool:
    """Whether `error` was raised on purpose, to stand for `cause`."""
    is_in_the_handler = handler_index(cause, error.frames) == len(error.frames) - 1
    is_raise = is_in_the_handler and (error.frames[-1].source or "raise").startswith("raise")
    return is_raise or cause.relation == "cause"


def _remote_chain(error: ExceptionInfo, cause: ExceptionInfo | None) -> list[ExceptionInfo]:
    if cause and cause.type.endswith("RemoteTraceback"):
        text = cause.message
    elif _HOLDS_A_TRACEBACK.search(error.message):
        text = error.message
    else:
        return []
    if "\n" not in text:  # a KeyError gives the `repr` of its message
        text = text.replace("\\n", "\n")
    printed = parse_tracebacks(split_labels(text.split("\n")))
    return printed[-1].chain if printed else []
