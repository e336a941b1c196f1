"""One attempt of a recording, to be shown: its report at once, and its series on request."""

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator

from runvitals.analysis.report import DamagedFile, build_report, without_nested
from runvitals.core.errors import InputError
from runvitals.recording.load import Recording
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay

_PATIENCE_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10  # in a log, where a bar cannot be redrawn


class Attempt:
    def __init__(
        self, recording: Recording, number: int | None = None, ignored: Collection[str] = ()
    ) -> None:
        """`number` counts from 1, and defaults to the last. `ignored` has kinds of finding."""
        attempts = recording.attempts or [[]]
        self._number = len(attempts) if number is None else number
        if not 1 <= self._number <= len(attempts):
            last = len(attempts)
            raise InputError(f"{recording.folder} has no attempt {number}; its last is {last}")
        self._recording = recording
        self.folder = recording.folder
        self.streams = without_nested(attempts[self._number - 1])
        self.report = build_report(attempts[self._number - 1], time.time(), ignored)
        self.report.attempt, self.report.attempts = self._number, len(attempts)
        self.report.damage += [DamagedFile(*each[:2]) for each in recording.unreadable]

    @contextlib.contextmanager
    def replays(self, doing: str) -> Iterator[dict[Stream, Replay]]:
        """Going through them shows progress."""
        with progress(doing, len(self.streams)) as advance:
            yield {s: self._recording.replay(self._number, s, advance) for s in self.streams}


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
