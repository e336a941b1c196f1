"""Runs the app on the terminal, and keeps warnings and libraries' output off the screen."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from logging.handlers import BufferingHandler

from runvitals.views.top.app import Top, warning_text
from runvitals.views.top.feed import Feed
from runvitals.views.top.model import DataSource


class _TopWithStderr(Top):
    def on_mount(self) -> None:
        # Ray needs a stderr with a descriptor. Textual's stand-in has none.
        sys.stderr = open(2, "w", errors="replace", closefd=False)  # noqa: SIM115


def show(source: DataSource, say: Callable[[str], None]) -> int:
    """Returns the exit code. Warnings are passed to `say` once the screen is gone."""
    feed, log, logger = Feed(source), BufferingHandler(sys.maxsize), logging.getLogger("runvitals")
    app = _TopWithStderr(feed, log.buffer)
    logger.addHandler(log)
    logger.propagate = False
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda signum, _: app.call_later(app.exit, return_code=128 + signum))
    for name in ("COLUMNS", "LINES"):  # where they are exported, they would hide a resize
        os.environ.pop(name, None)
    with _only_stdout():
        app.run(mouse=False)  # so that text can be selected as usual
    for record in log.buffer:
        say(warning_text(record))
    if feed.error:
        raise feed.error
    return app.return_code or 0


@contextlib.contextmanager
def _only_stdout() -> Iterator[None]:
    """Silences descriptor 2, where drivers and Ray write, and has Textual draw on stdout."""
    original = sys.__stderr__
    with open(os.dup(2), "w", errors="backslashreplace") as kept, open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 2)
        sys.__stderr__ = sys.stdout  # type: ignore[misc, assignment]
        try:
            with contextlib.redirect_stderr(kept):  # so that a crash still shows its traceback
                yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
            os.dup2(kept.fileno(), 2)
