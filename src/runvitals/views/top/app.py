"""The Textual app, and running it on a terminal that nothing else may write to meanwhile."""

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from logging.handlers import BufferingHandler

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from runvitals.core.errors import reason_for
from runvitals.views.top.controls import Controls
from runvitals.views.top.feed import Feed
from runvitals.views.top.layout import screen_lines
from runvitals.views.top.lines import Line, encodable, fitted
from runvitals.views.top.model import DataSource, ScreenData
from runvitals.views.top.recorded import RecordingSource

_TICK_SECONDS = 1.0
_NOTICE_SECONDS = 10


class _Canvas(Widget):
    """Shows the layout's lines, and repaints those that change."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        super().__init__()
        self._redraw = redraw
        self._lines: list[Line] = []

    def show(self, lines: list[Line]) -> None:
        old, self._lines = self._lines, lines
        changed = [y for y, runs in enumerate(lines) if old[y : y + 1] != [runs]]
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        runs = self._lines[y] if y < len(self._lines) else fitted("", self.size.width)
        return Strip(
            [Segment(text, Style.parse(style)) for text, style in encodable(runs)]
        ).simplify()

    def on_resize(self) -> None:
        self._redraw()


class Top(App[None]):
    CSS = "Screen, _Canvas { background: ansi_default; color: ansi_default; overflow: hidden; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q,Q,f10,ctrl+c", "quit", priority=True), ("ctrl+z", "suspend_process", "")]

    def __init__(self, feed: Feed, warnings: Sequence[logging.LogRecord] = ()) -> None:
        """The caller may append to `warnings`. The latest is shown briefly on the last line."""
        super().__init__(ansi_color=True)  # the terminal's own colours, light or dark
        self._feed, self._warnings = feed, warnings
        self._controls, self._canvas = Controls(), _Canvas(self._draw)
        self._overview = feed, self._controls
        self._began = self._drawn_at = time.monotonic()
        self._shown = self._data()

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        if not self.is_headless:  # Ray needs a stderr with a descriptor. Textual's own has none.
            sys.stderr = open(2, "w", errors="replace", closefd=False)  # noqa: SIM115
        self._start_feed()
        self.app_resume_signal.subscribe(self, lambda _: self._canvas.refresh())  # after Ctrl-Z
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_unmount(self) -> None:
        self._feed.stop()
        self._overview[0].stop()

    def on_key(self, event: events.Key) -> None:
        if run := self._controls.run_opened_by(event.key):
            source = RecordingSource(run.folder, self._feed.interval_seconds, run.run)
            self._feed, self._controls = Feed(source), Controls(can_leave=True)
            self._start_feed()
        elif self._controls.is_left_by(event.key):
            self._feed.stop()
            self._feed, self._controls = self._overview
            self._shown = self._data()
        else:
            self._controls.press(event.key)
        self._draw()

    def _start_feed(self) -> None:
        self._began = time.monotonic()
        self._feed.start(lambda: self.call_later(self._draw))

    def _tick(self) -> None:
        """Keeps the ages on the screen counting while no reading arrives."""
        if time.monotonic() - self._drawn_at > _TICK_SECONDS * 1.2:
            self._draw()

    def _data(self) -> ScreenData:
        if latest := self._feed.latest:
            return latest.at(time.monotonic())
        if error := self._feed.error:
            return ScreenData("", [], reason_for(error), state="ENDED", has_failed=True)
        return ScreenData("", [], headline=f"Reading... {time.monotonic() - self._began:.0f} s")

    def _draw(self) -> None:
        if self._feed.error and not self._controls.can_leave:
            self.exit()
        self._drawn_at = time.monotonic()
        width, height = self._canvas.size
        if not self._controls.is_paused:
            self._shown = self._data()
        lines = screen_lines(self._controls, self._shown, width, height)
        if self._warnings and time.time() - self._warnings[-1].created < _NOTICE_SECONDS:
            lines[-1:] = [fitted((_warning_text(self._warnings[-1]), "yellow"), width)]
        self._canvas.show(lines)


def show(source: DataSource, say: Callable[[str], None]) -> int:
    """Returns the exit code. Warnings are passed to `say` once the screen is gone."""
    feed, log, logger = Feed(source), BufferingHandler(sys.maxsize), logging.getLogger("runvitals")
    app = Top(feed, log.buffer)
    logger.addHandler(log)
    logger.propagate = False
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda signum, _: app.call_later(app.exit, return_code=128 + signum))
    for name in ("COLUMNS", "LINES"):  # where they are exported, they would hide a resize
        os.environ.pop(name, None)
    with _only_stdout():
        app.run(mouse=False)  # so that text can be selected as usual
    for record in log.buffer:
        say(_warning_text(record))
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


def _warning_text(record: logging.LogRecord) -> str:
    return record.getMessage().removeprefix("runvitals: ")
