"""Thins a node's series for the page, keeping each stretch's highest, lowest and gaps."""

import itertools
from collections.abc import Callable, Iterable

import msgspec

from runvitals.views.page.moments import TOTAL, Moment
from runvitals.views.page.shares import Key

Column = list[float | None]


class Series(msgspec.Struct):
    t: list[float] = []
    y: Column = []  # None is a gap

    def add(self, t: float, value: float | None) -> None:
        if isinstance(value, float):
            value = round(value) if abs(value) >= 1000 else round(value, 3)
        if self.y[-2:] == [value, value]:  # a level stretch needs only its ends
            self.t[-1] = round(t, 3)
        else:
            self.t.append(round(t, 3))
            self.y.append(value)


class Thinned:
    def __init__(self, is_line: Callable[[Key], bool], is_stacked: Callable[[Key], bool]) -> None:
        self._is_line, self._is_stacked = is_line, is_stacked
        self.lines: dict[Key, Series] = {}
        self.stack: list[Moment] = []  # all layers are kept at the times that the total is
        self._known: set[Key] = set()
        self._stacked: list[Key] = []

    def add(self, moments: Iterable[Moment], stretch_of: Callable[[float], object]) -> None:
        for _, group in itertools.groupby(moments, lambda moment: stretch_of(moment.t)):
            self._add_stretch(list(group))

    def _add_stretch(self, moments: list[Moment]) -> None:
        readings = [moment.values for moment in moments]
        for key in set().union(*readings) - self._known:
            self._known.add(key)
            if self._is_line(key):
                self.lines[key] = Series()
            elif self._is_stacked(key):
                self._stacked.append(key)
        for key, series in self.lines.items():
            column = [values.get(key) for values in readings]
            for index in _worth_keeping(column, is_first=not series.t):
                series.add(moments[index].t, column[index])
        for index in _worth_keeping([each.get(TOTAL) for each in readings], not self.stack):
            t, values = moments[index]
            self.stack.append(Moment(t, {k: values[k] for k in self._stacked if k in values}))


def _worth_keeping(column: Column, is_first: bool) -> list[int]:
    """The extremes, and the first and last gap with the values beside them."""
    known = [value for value in column if value is not None]
    kept = {column.index(max(known)), column.index(min(known))} if known else set()
    if len(known) < len(column):
        first, last = column.index(None), len(column) - 1 - column[::-1].index(None)
        kept |= {first - 1, first, last, last + 1}
    return sorted(index for index in kept | {0 if is_first else -1} if 0 <= index < len(column))
