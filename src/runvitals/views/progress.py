"""Reads many recordings at once, and shows on stderr how far slow work has come."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_Read = TypeVar("_Read")
_FEW_RECORDINGS, _MOST_READERS = 16, 8  # a login node is shared
_PATIENCE_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10  # in a log, where a bar cannot be redrawn


def read_each(doing: str, read: Callable[[_Item], _Read], folders: list[_Item]) -> Iterator[_Read]:
    """Read each folder, and give the results in order. Many are read on several cores."""
    with contextlib.ExitStack() as cleanup:
        results: Iterator[_Read] = map(read, folders)
        if len(folders) > _FEW_RECORDINGS:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            readers = min(_MOST_READERS, os.cpu_count() or 1)
            leave_ctrl_c_to_us = signal.signal, (signal.SIGINT, signal.SIG_IGN)
            pool = ProcessPoolExecutor(readers, get_context("fork"), *leave_ctrl_c_to_us)
            cleanup.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(read, folders, chunksize=4)
        advance = cleanup.enter_context(progress(doing, len(folders)))
        for result in results:
            yield result
            advance(1)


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
