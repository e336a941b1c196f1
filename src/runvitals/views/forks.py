"""Shares slow reading among the cores. It forks, so a user's program must not call it."""

import contextlib
import gc
import os
import pickle
import signal
from collections.abc import Callable, Generator, Iterator
from typing import Any, BinaryIO, TypeVar

_Item = TypeVar("_Item")
_Read = TypeVar("_Read")
_MOST_READERS = 8  # a login node is shared


def in_forks(read: Callable[[_Item], _Read], items: list[_Item]) -> Generator[_Read, None, None]:
    """In order. A fork waits until its result is taken, so results do not pile up.

    What a fork does not deliver, because it was refused, was killed or raised, is read here.
    A `ProcessPoolExecutor` would fail then, outlive a killed parent, and hold up Ctrl-C.
    """
    count = min(_MOST_READERS, _cores(), len(items))
    with contextlib.ExitStack() as stack:
        pipes: dict[int, BinaryIO] = {}
        with contextlib.suppress(OSError):
            for n in range(count if count > 1 and hasattr(os, "fork") else 0):
                pipes[n] = stack.enter_context(_fork(map(read, items[n::count]), [*pipes.values()]))
        for number, item in enumerate(items):
            taken = _take(pipes[number % count]) if number % count in pipes else []
            yield taken[0] if taken else read(item)


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


@contextlib.contextmanager
def _fork(results: Iterator[Any], others: list[BinaryIO]) -> Iterator[BinaryIO]:
    """Only the parent keeps a pipe open for reading, so if it dies, the fork's write fails."""
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb") as to_parent:
            if not (pid := os.fork()):
                try:
                    for each in (pipe, *others):
                        each.close()
                    gc.freeze()  # a collection would copy the pages that it shares with its parent
                    for result in results:
                        to_parent.write(pickle.dumps(result))
                        to_parent.flush()
                finally:
                    os._exit(0)
        try:
            yield pipe
        finally:
            with contextlib.suppress(OSError):  # it is gone at once where SIGCHLD is ignored
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def _take(pipe: BinaryIO) -> list[Any]:
    """The next result, or nothing."""
    try:
        return [pickle.load(pipe)]
    except (EOFError, pickle.UnpicklingError):
        return []
