"""What the user has chosen to see, and the keys that change it."""

from typing import Any

from runvitals.views.top.table import Column, Order

_FAR = 10**9
_OVERLAYS = {"h": "help", "question_mark": "help", "f1": "help", "f": "findings", "d": "devices"}
_ROW_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "home": -_FAR, "end": _FAR}
_SORT_MOVES = {"less_than_sign": -1, "comma": -1, "greater_than_sign": 1, "full_stop": 1, "f6": 1}
_HOTKEY_ALIASES = {"m": "M", "c": "P", "g": "G", "n": "N"}


class Viewport:
    """The part of a list that is in view, and its order."""

    def __init__(self) -> None:
        self.order = Order()
        self.columns: list[Column[Any]] = []
        self.position = 0  # of the cursor, or without one, of the first row in view
        self._first, self._height = 0, 1

    def visible(self, count: int, height: int, *, has_a_cursor: bool = False) -> range:
        self._height = height = max(1, height)
        self.position = max(0, min(self.position, count - (1 if has_a_cursor else height)))
        first = min(max(self._first, self.position - height + 1), self.position, count - height)
        self._first = max(0, first) if has_a_cursor else self.position
        return range(self._first, min(count, self._first + height))

    def press(self, key: str) -> None:
        moves = _ROW_MOVES | {"pageup": -self._height, "pagedown": self._height}
        hotkey = _HOTKEY_ALIASES.get(key, key)
        if key in moves:
            self.position = max(0, self.position + moves[key])
        elif key in ("R", "r", "I", "slash"):
            self.order.is_reversed ^= True
        elif key in ("t", "f5"):
            self._sort_by(None)
        elif key in _SORT_MOVES:
            names = [None, *(column.heading for column in self.columns if column.key)]
            now = names.index(self.order.heading) if self.order.heading in names else 0
            self._sort_by(names[(now + _SORT_MOVES[key]) % len(names)])
        elif column := next((each for each in self.columns if each.hotkey == hotkey), None):
            self._sort_by(column.heading)

    def _sort_by(self, heading: str | None) -> None:
        self.order, self.position = Order(heading), 0


class Controls:
    def __init__(self) -> None:
        self.nodes, self.processes, self.overlay_lines = Viewport(), Viewport(), Viewport()
        self.active = self.processes  # the one that was drawn last, which takes the keys
        self.overlay: str | None = None  # a screen that is shown in place of the usual one
        self.chosen: str | None = None  # the key of the node under the cursor
        self.opened: str | None = None  # the key of the node that is shown in full
        self.is_paused = False

    def press(self, key: str) -> None:
        if overlay := _OVERLAYS.get(key):
            self.overlay = None if self.overlay == overlay else overlay
            self.overlay_lines.position = 0
        elif key in ("enter", "right") and self.active is self.nodes:
            self.opened, self.processes.position = self.chosen, 0
        elif key in ("escape", "left", "backspace"):
            self.overlay, self.opened = None, self.opened if self.overlay else None
        else:
            self.active.press(key)
