"""Reads many recordings at once, and shows on stderr how far slow work has come."""

import contextlib
import gc
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Read = TypeVar("_Read")
_FEW_RECORDINGS, _MOST_READERS = 16, 8  # a login node is shared
_PATIENCE_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10  # in a log, where a bar cannot be redrawn
_read: Callable[[Any], Any]  # in a fork of `read_each`


def read_each(
    doing: str, read: Callable[[_Item], _Read], items: list[_Item], few: int = _FEW_RECORDINGS
) -> Iterator[_Read]:
    """In order. More than a `few` are read by forks, so a user's program must not call this."""
    results = in_forks(read, items) if len(items) > few else (read(item) for item in items)
    with contextlib.closing(results), progress(doing, len(items)) as advance:
        for result in results:
            yield result
            advance(1)


def in_forks(read: Callable[[_Item], _Read], items: list[_Item]) -> Generator[_Read, None, None]:
    """In order. They work only a little ahead, so that results do not pile up."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    readers = min(_MOST_READERS, os.cpu_count() or 1, len(items))
    if readers < 2 or not hasattr(os, "fork"):
        yield from map(read, items)
        return
    pool = ProcessPoolExecutor(readers, get_context("fork"), _become_a_reader, (read,))
    try:
        asked = (pool.submit(_read_in_a_fork, item) for item in items)
        ahead = deque(islice(asked, 2 * readers))
        while ahead:
            result = ahead.popleft().result()
            ahead.extend(islice(asked, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _become_a_reader(read: Callable[[Any], Any]) -> None:
    """A fork inherits `read`, so all that it refers to need not be pickled."""
    global _read
    _read = read
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # its parent handles that
    gc.freeze()  # a collection would copy the pages that it shares with its parent


def _read_in_a_fork(item: object) -> Any:
    return _read(item)


@contextlib.contextmanager
def progress(doing: str, total: float) -> Iterator[Callable[[float], None]]:
    """Says on stderr how far work has come. Yields a function to call with each further amount."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(doing, total=total)
    due = time.monotonic() + _PATIENCE_SECONDS

    def advance(amount: float) -> None:
        nonlocal due
        bar.advance(task, amount)
        if time.monotonic() < due or not sys.stderr:
            return
        due = time.monotonic() + _SECONDS_BETWEEN_LINES
        if console.is_interactive:
            bar.start()
        else:
            with contextlib.suppress(OSError):
                print(f"runvitals: {doing}, {bar.tasks[0].percentage:.0f}%", file=sys.stderr)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
