"""Marks the frames that are cleaning up after an exception, as their source shows.

A stack tells only that an exception is being handled. In a `finally` it has yet to end the job,
while in most `except` blocks the job has got over it.
"""

import ast
import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from runvitals.analysis.chains import handler_index
from runvitals.core.stacks import ExceptionInfo, StackFrame
from runvitals.recorder.background import SourceReader
from runvitals.recording.diagnostics import Stacks
from runvitals.recording.events import Error
from runvitals.recording.format import Record

_FILE_BYTES = 1 << 20
_EXITS = ("exit", "quit", "sys.exit", "os._exit")


class CleanupMarker:
    def __init__(self) -> None:
        self._reader = SourceReader()

    def mark(self, records: list[Record]) -> None:
        handlers = [
            (frames, index)
            for record in records
            for handled, frames in _being_handled(record)
            if (index := handler_index(handled, frames)) is not None
        ]
        if not handlers:
            return
        blocks = self._reader.read(_read_blocks, (frames[index].file for frames, index in handlers))
        for frames, index in handlers:
            if any(frames[index].line in block for block in blocks.get(frames[index].file, ())):
                frames[index] = msgspec.structs.replace(frames[index], is_in_cleanup=True)


def cleanup_blocks(source: bytes) -> list[range]:
    """The lines of each `finally`, and of each `except` that ends by raising or by failing."""
    warnings.filterwarnings("ignore", module="<unknown>")  # of the job's source, as it is parsed
    bodies = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Try) and node.finalbody:
            bodies.append(node.finalbody)
        elif isinstance(node, ast.ExceptHandler) and _fails(node.body[-1]):
            bodies.append(node.body)
    return [range(body[0].lineno, (body[-1].end_lineno or 0) + 1) for body in bodies]


def _fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function, [ast.Constant(status)])):
            return bool(status) and ast.unparse(function) in _EXITS
    return isinstance(statement, ast.Raise)


@functools.lru_cache(maxsize=32)
def _read_blocks(path: str) -> list[range]:
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        if os.path.isabs(path) and os.path.isfile(path) and os.path.getsize(path) <= _FILE_BYTES:
            with open(path, "rb") as file:
                return cleanup_blocks(file.read())
    return []


def _being_handled(record: Record) -> Iterator[tuple[ExceptionInfo, list[StackFrame]]]:
    """Each exception, with the frames among which its handler is."""
    if isinstance(record, Error):
        yield from ((cause, error.frames) for error, cause in pairwise(record.chain))
    elif isinstance(record, Stacks):
        for thread in (thread for process in record.processes for thread in process.threads[:1]):
            yield from ((handled, thread.frames) for handled in thread.handling[:1])
            yield from ((cause, error.frames) for error, cause in pairwise(thread.handling))
