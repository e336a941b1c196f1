"""The screen and its keys. One widget shows the page's lines, and repaints those that change."""

import sys
import time
from collections.abc import Callable, Sequence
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

from runvitals.views.top.feed import Feed
from runvitals.views.top.lines import Line, finished, fitted
from runvitals.views.top.page import Page
from runvitals.views.top.scene import Scene

_TICK_SECONDS = 1.0
_NOTICE_SECONDS = 10
_FAR = 10**9
_KEYS: dict[str, Callable[[Page], None]] = {
    "h question_mark f1": lambda page: page.toggle("help"),
    "f": lambda page: page.toggle("findings"),
    "d": lambda page: page.toggle("devices"),
    "enter right": Page.open,
    "escape left backspace": Page.back,
    "up k": lambda page: page.move(-1),
    "down j": lambda page: page.move(1),
    "pageup": lambda page: page.move(0, pages=-1),
    "pagedown": lambda page: page.move(0, pages=1),
    "home": lambda page: page.move(-_FAR),
    "end": lambda page: page.move(_FAR),
    "M m": lambda page: page.sort_by_hotkey("M"),
    "P c": lambda page: page.sort_by_hotkey("P"),
    "G g": lambda page: page.sort_by_hotkey("G"),
    "N n": lambda page: page.sort_by_hotkey("N"),
    "less_than_sign comma": lambda page: page.sort_by_neighbour(-1),
    "greater_than_sign full_stop f6": lambda page: page.sort_by_neighbour(1),
    "R r I slash": Page.reverse,
    "t f5": lambda page: page.sort_by(None),
}
_ACTIONS = {key: action for keys, action in _KEYS.items() for key in keys.split()}


class _Arrived(Message):
    pass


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
        self.post_message(_Arrived())


class Top(App[None]):
    CSS = "Screen, _Canvas { background: ansi_default; color: ansi_default; overflow: hidden; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,Q,f10,ctrl+c", "quit", priority=True),
        Binding("ctrl+z", "suspend_process"),
        Binding("space,p,Z", "pause"),
    ]

    def __init__(self, feed: Feed, warnings: Sequence[tuple[float, str]] = ()) -> None:
        """`warnings` may grow. Each has the monotonic time at which it came."""
        super().__init__(ansi_color=True)  # the terminal's own colours, light or dark
        self._feed, self._warnings = feed, warnings
        self._page, self._canvas = Page(), _Canvas()
        self._paused: Scene | None = None
        self._began = self._drawn_at = time.monotonic()
        self._encoding = getattr(sys.stdout, "encoding", None)

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._feed.start(lambda: self.post_message(_Arrived()))
        self.app_resume_signal.subscribe(self, lambda _: self._canvas.refresh())  # after Ctrl-Z
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_unmount(self) -> None:
        self._feed.stop()

    def on__arrived(self) -> None:
        if self._feed.error:
            self.exit()
        self._draw()

    def on_key(self, event: events.Key) -> None:
        if action := _ACTIONS.get(event.key):
            action(self._page)
            self._draw()

    def action_pause(self) -> None:
        self._paused = None if self._paused else self._scene()
        self._draw()

    def _tick(self) -> None:
        """Ages go on when readings do not."""
        if time.monotonic() - self._drawn_at > _TICK_SECONDS * 1.2:
            self._draw()

    def _scene(self) -> Scene:
        if news := self._feed.news:
            return news.at(time.monotonic())
        return Scene("", [], headline=f"Reading... {time.monotonic() - self._began:.0f} s")

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        width, height = self._canvas.size
        scene = self._paused or self._scene()
        lines = self._page.screen(scene, width, height, is_paused=self._paused is not None)
        for given, warning in self._warnings[-1:]:
            if self._drawn_at - given < _NOTICE_SECONDS:
                lines[-1:] = [fitted((warning, "yellow"), width)]
        self._canvas.show([finished(runs, self._encoding) for runs in lines])
