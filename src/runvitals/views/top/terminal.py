"""Lends the terminal to the app, keeps all else off it, and hands it back as it was."""

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator

from runvitals.views.top.app import Top
from runvitals.views.top.feed import Feed
from runvitals.views.top.scene import Subject


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[tuple[float, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings.append((time.monotonic(), record.getMessage().removeprefix("runvitals: ")))


class _OnATerminal(Top):
    def on_mount(self) -> None:
        # Ray needs a stderr with a descriptor. Textual's has none, and is undone when it ends.
        sys.stderr = open(2, "w", errors="replace", closefd=False)  # noqa: SIM115


def show(subject: Subject, say: Callable[[str], None]) -> int:
    """Warnings show briefly on the last line, and are said once the screen is gone."""
    feed, keeper, logger = Feed(subject), _Keeper(), logging.getLogger("runvitals")
    app = _OnATerminal(feed, keeper.warnings)
    logger.addHandler(keeper)
    logger.propagate = False
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda signum, _: app.call_later(app.exit, return_code=128 + signum))
    for name in ("COLUMNS", "LINES"):  # where they are exported, they would hide a resize
        os.environ.pop(name, None)
    with _only_stdout():
        app.run(mouse=False)  # so that text can be selected as usual
    for _, warning in keeper.warnings:
        say(warning)
    if feed.error:
        raise feed.error
    return app.return_code or 0


@contextlib.contextmanager
def _only_stdout() -> Iterator[None]:
    """Drivers and Ray write to descriptor 2 themselves. So does Textual, though a user may have
    sent it to a file."""
    original = sys.__stderr__
    with open(os.dup(2), "w", errors="backslashreplace") as kept, open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 2)
        sys.__stderr__ = sys.stdout  # type: ignore[misc, assignment]
        try:
            with contextlib.redirect_stderr(kept):  # for the account of a crash
                yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
            os.dup2(kept.fileno(), 2)
