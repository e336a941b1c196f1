"""Tables of which only the rows in view are drawn."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from runvitals.views.top.lines import Line, Piece, fitted, line

Row = TypeVar("Row")


@dataclass
class Column(Generic[Row]):
    heading: str
    width: int  # the last column takes what is left
    cell: Callable[[Row], Piece]
    key: Callable[[Row], float | str | None] | None = None
    hotkey: str = ""
    is_text: bool = False  # on the left, and sorted from A
    is_rising: bool = False  # sorted from the lowest


@dataclass
class Order:
    heading: str | None = None  # None for the rows as they come
    is_reversed: bool = False


def ordered(rows: list[Row], columns: list[Column[Row]], order: Order) -> list[Row]:
    """Unknown values go last, whichever way."""
    column = next((each for each in columns if each.heading == order.heading), None)
    if column is None or column.key is None:
        return rows
    keyed = [(column.key(row), row) for row in rows]
    known = [(key, row) for key, row in keyed if key is not None]
    known.sort(key=lambda pair: pair[0], reverse=_is_descending(column, order))
    return [row for _, row in known] + [row for key, row in keyed if key is None]


def headings(columns: list[Column[Row]], order: Order, width: int) -> Line:
    def heading(column: Column[Row]) -> Piece:
        if column.heading != order.heading:
            return column.heading, "bold"
        return column.heading + "▲▼"[_is_descending(column, order)], "bold cyan"

    return _joined(columns, heading, width)


def cells(columns: list[Column[Row]], row: Row, width: int) -> Line:
    return _joined(columns, lambda column: column.cell(row), width)


def _joined(columns: list[Column[Row]], cell: Callable[[Column[Row]], Piece], width: int) -> Line:
    pieces: list[Piece] = []
    for column, following in itertools.pairwise(columns):
        gap = "  " if following.is_text and not column.is_text else " "
        pieces += [fitted(cell(column), column.width, right=not column.is_text), gap]
    last = line(cell(columns[-1]))
    return fitted(line(*pieces, last) if last else line(*pieces[:-1]), width)


def _is_descending(column: Column[Row], order: Order) -> bool:
    return (column.is_text or column.is_rising) == order.is_reversed
