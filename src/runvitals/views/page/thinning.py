"""Thins a node's series for the page, keeping each stretch's highest, lowest and gaps."""

import msgspec

from runvitals.views.page.layers import Layer
from runvitals.views.page.moments import TOTAL, Moment
from runvitals.views.page.panels import PLOTTED
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, Key, name_of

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


class ThinnedSeries:
    def __init__(self, devices: set[str]) -> None:
        self._devices = devices  # the ids of those to plot
        self.lines: dict[Key, Series] = {}
        self.stack: list[Moment] = []  # all layers are kept at the times that the total is
        self._known: set[Key] = set()
        self._stacked: list[Key] = []

    def add_stretch(self, moments: list[Moment]) -> None:
        readings = [moment.values for moment in moments]
        for key in set().union(*readings) - self._known:
            self._known.add(key)
            is_of_a_device = isinstance(key, tuple) and isinstance(key[-1], str)
            if name_of(key) in PLOTTED and (not is_of_a_device or key[-1] in self._devices):
                self.lines[key] = Series()
            elif isinstance(key, Layer) or key in (TOTAL, SHARED_MEMORY, MAPPED_FILES):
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
