"""Cuts time into stretches, of which each keeps only its highest value, its lowest and its gaps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import nan

import msgspec

from runvitals.recording.batches import Column
from runvitals.views.page.columns import Samples


class Series(msgspec.Struct, eq=False, omit_defaults=True):
    t: list[float] = []
    y: list[float | None] = []  # None is a gap
    estimates: list[int] = []  # the indexes of the values that were not measured

    @property
    def highest(self) -> float:
        return max(filter(None, self.y), default=0)

    def add(self, t: float, value: float | None, *, is_estimate: bool = False) -> None:
        if isinstance(value, float):
            value = round(value) if abs(value) >= 1000 else round(value, 3)
        y, estimates = self.y, self.estimates
        count = len(y)
        is_level = count > 1 and y[-1] == value == y[-2]
        if is_level and sum(index >= count - 2 for index in estimates[-2:]) == 2 * is_estimate:
            self.t[-1] = round(t, 3)  # a level stretch needs only its ends
            return
        if is_estimate:
            estimates.append(count)
        self.t.append(round(t, 3))
        y.append(value)


def cut(
    batches: Iterable[Samples], width: float, detailed: list[tuple[float, float]]
) -> Iterator[tuple[Samples, list[int]]]:
    """Samples, with the indexes at which their stretches begin and at which the last one ends."""
    held, stretch = Samples([], {}), nan
    for times, columns in batches:
        count = len(held.t)
        held.t.extend(times)
        for key in held.columns.keys() | columns.keys():
            column = held.columns.get(key) or held.columns.setdefault(key, [None] * count)
            column += columns.get(key) or [None] * len(times)
        numbers = [t // width for t in times]
        for start, end in detailed:
            for index in range(bisect_left(times, start), bisect_right(times, end)):
                numbers[index] = nan  # which differs even from itself
        pairs = enumerate(pairwise([stretch, *numbers]), count)
        edges, stretch = [0, *(n for n, (old, new) in pairs if n and old != new)], numbers[-1]
        if last := edges[-1]:  # the last stretch may go on in the next batch
            yield held, edges
            held = Samples(held.t[last:], {key: each[last:] for key, each in held.columns.items()})
    if held.t:
        yield held, [0, len(held.t)]


def worth_keeping(column: Column, edges: list[int], *, is_first: bool) -> list[int]:
    """Of each stretch, the extremes, and the first and last gap with the values beside them."""
    kept = {edges[0]} if is_first else set()
    for start, end in pairwise(edges):
        if end - start == 1:
            kept.add(start)
            continue
        values = column[start:end]
        try:
            highest, lowest = max(values), min(values)
        except TypeError:  # which is quicker than looking for None first
            first, last = start + values.index(None), end - 1 - values[::-1].index(None)
            kept |= {max(start, first - 1), first, last, min(last + 1, end - 1)}
            known = [value for value in values if value is not None]
            highest, lowest = max(known, default=None), min(known, default=None)
        kept.add(start + values.index(highest))
        kept.add(start + values.index(lowest))
    return sorted(kept)
