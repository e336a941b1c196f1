"""Says on stderr how far work has come, once it has taken a second."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

_PATIENCE_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10  # in a log, where a bar cannot be redrawn


@contextlib.contextmanager
def progress(doing: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each further amount of `total` that is done."""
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
