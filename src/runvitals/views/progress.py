"""Shows on stderr how far slow work has come, such as the reading of many recordings."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from runvitals.views.forks import in_forks

_Item = TypeVar("_Item")
_Read = TypeVar("_Read")
_FEW_RECORDINGS = 16
_PATIENCE_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10  # in a log, where a bar cannot be redrawn


def read_each(
    doing: str, read: Callable[[_Item], _Read], items: list[_Item], few: int = _FEW_RECORDINGS
) -> Iterator[_Read]:
    """In order. More than a `few` are read by forks, so a user's program must not call this."""
    results = in_forks(read, items) if len(items) > few else (read(item) for item in items)
    with contextlib.closing(results), progress(doing, len(items)) as advance:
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
