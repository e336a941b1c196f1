"""The Textual app. One widget shows the layout's lines, and repaints those that change."""

import sys
import time
from collections.abc import Sequence
from logging import LogRecord
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from runvitals.views.top.controls import Controls
from runvitals.views.top.feed import Feed
from runvitals.views.top.layout import screen_lines
from runvitals.views.top.lines import Line, finished, fitted
from runvitals.views.top.model import ScreenData

_TICK_SECONDS = 1.0
_NOTICE_SECONDS = 10


class Redraw(Message):
    """There is a new reading, or the terminal has a new size."""


class _Canvas(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []

    def show(self, lines: list[Line]) -> None:
        old, self._lines = self._lines, lines
        changed = [y for y, runs in enumerate(lines) if old[y : y + 1] != [runs]]
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        runs = self._lines[y] if y < len(self._lines) else fitted("", self.size.width)
        return Strip([Segment(text, Style.parse(style)) for text, style in runs])

    def on_resize(self) -> None:
        self.post_message(Redraw())


class Top(App[None]):
    CSS = "Screen, _Canvas { background: ansi_default; color: ansi_default; overflow: hidden; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,Q,f10,ctrl+c", "quit", priority=True),
        Binding("ctrl+z", "suspend_process"),
        Binding("space,p,Z", "pause"),
    ]

    def __init__(self, feed: Feed, warnings: Sequence[LogRecord] = ()) -> None:
        """The caller may append to `warnings`. The latest is shown briefly on the last line."""
        super().__init__(ansi_color=True)  # the terminal's own colours, light or dark
        self._feed, self._warnings = feed, warnings
        self._controls, self._canvas = Controls(), _Canvas()
        self._began = self._drawn_at = time.monotonic()
        self._shown = self._data()
        self._encoding = getattr(sys.stdout, "encoding", None)

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._feed.start(lambda: self.post_message(Redraw()))
        self.app_resume_signal.subscribe(self, lambda _: self._canvas.refresh())  # after Ctrl-Z
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_unmount(self) -> None:
        self._feed.stop()

    def on_redraw(self) -> None:
        if self._feed.error:
            self.exit()
        self._draw()

    def on_key(self, event: events.Key) -> None:
        self._controls.press(event.key)
        self._draw()

    def action_pause(self) -> None:
        self._controls.is_paused ^= True
        self._draw()

    def _tick(self) -> None:
        """Keeps the ages on the screen counting while no reading arrives."""
        if time.monotonic() - self._drawn_at > _TICK_SECONDS * 1.2:
            self._draw()

    def _data(self) -> ScreenData:
        if latest := self._feed.latest:
            return latest.at(time.monotonic())
        return ScreenData("", [], headline=f"Reading... {time.monotonic() - self._began:.0f} s")

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        width, height = self._canvas.size
        if not self._controls.is_paused:
            self._shown = self._data()
        lines = screen_lines(self._controls, self._shown, width, height)
        if self._warnings and time.time() - self._warnings[-1].created < _NOTICE_SECONDS:
            lines[-1:] = [fitted((warning_text(self._warnings[-1]), "yellow"), width)]
        self._canvas.show([finished(runs, self._encoding) for runs in lines])


def warning_text(record: LogRecord) -> str:
    return record.getMessage().removeprefix("runvitals: ")
