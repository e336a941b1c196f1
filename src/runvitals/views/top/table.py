"""Tables of which only the rows in view are drawn."""

import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from runvitals.views.top.lines import Line, Piece, fitted, line

Row = TypeVar("Row")

_FAR = 10**9
_ROW_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "home": -_FAR, "end": _FAR}
_SORT_MOVES = {"less_than_sign": -1, "comma": -1, "greater_than_sign": 1, "full_stop": 1, "f6": 1}
_HOTKEY_ALIASES = {"m": "M", "c": "P", "g": "G", "n": "N"}


class Column(msgspec.Struct, Generic[Row]):
    heading: str
    width: int  # the last column takes what is left
    cell: Callable[[Row], Piece]
    key: Callable[[Row], Any] | None = None
    hotkey: str = ""
    is_text: bool = False  # on the left, and sorted from A
    is_rising: bool = False  # sorted from the lowest


class Order(msgspec.Struct):
    heading: str | None = None  # None for the rows as they come
    is_reversed: bool = False


class Viewport:
    """The part of a list that is in view, and its order."""

    def __init__(self) -> None:
        self.order = Order()
        self.columns: list[Column[Any]] = []
        self.position = 0  # of the cursor, or without one, of the first row in view
        self.first, self._height = 0, 1

    def visible(self, count: int, height: int, *, has_a_cursor: bool = False) -> range:
        self._height = height = max(1, height)
        self.position = max(0, min(self.position, count - (1 if has_a_cursor else height)))
        first = min(max(self.first, self.position - height + 1), self.position, count - height)
        self.first = max(0, first) if has_a_cursor else self.position
        return range(self.first, min(count, self.first + height))

    def rows_in_view(
        self, rows: list[Row], height: int, *, has_a_cursor: bool = False
    ) -> tuple[list[Row], str]:
        """The rows in view, and which they are in words. Unknown values always sort last."""
        column = next((each for each in self.columns if each.heading == self.order.heading), None)
        if column and (key := column.key):
            known = [row for row in rows if key(row) is not None]
            known.sort(key=key, reverse=self._is_descending(column))
            rows = known + [row for row in rows if key(row) is None]
        view = self.visible(len(rows), height, has_a_cursor=has_a_cursor)
        part = f"{view.start + 1}-{view.stop} of " * (len(view) < len(rows))
        return rows[view.start : view.stop], f"{part}{len(rows)}"

    def headings(self) -> Line:
        def heading(column: Column[Row]) -> Piece:
            if column.heading != self.order.heading:
                return column.heading, "bold"
            return column.heading + "▲▼"[self._is_descending(column)], "bold cyan"

        return side_by_side(self.columns, list(map(heading, self.columns)))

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

    def _is_descending(self, column: Column[Row]) -> bool:
        return (column.is_text or column.is_rising) == self.order.is_reversed


def side_by_side(columns: list[Column[Row]], cells: list[Piece]) -> Line:
    pieces: list[Piece] = []
    for cell, (column, following) in zip(cells, itertools.pairwise(columns), strict=False):
        gap = "  " if following.is_text and not column.is_text else " "
        pieces += [fitted(cell, column.width, right=not column.is_text), gap]
    return line(*pieces, last) if (last := line(cells[-1])) else line(*pieces[:-1])
