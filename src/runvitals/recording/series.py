"""Summaries of a series that stay small however long it runs."""

import itertools
import math
from typing import Annotated, cast

import msgspec

from runvitals.core.bounds import Bounded as Bounded
from runvitals.core.bounds import Whole as Whole

_LEAST_POINTS = 32
_STEPS_PER_DOUBLING = 16


class Point(msgspec.Struct, array_like=True, gc=False):
    """A stretch of time from `start` to the next point's. Its lowest value was at `t`."""

    start: Bounded
    t: Bounded
    low: Whole | Bounded
    high: Whole | Bounded


_decode_points = msgspec.json.Decoder(list[Point]).decode


class Trace(msgspec.Struct, array_like=True):
    """A series whose points are merged as they age, so that its end is always in detail."""

    stored: list[Point] = []  # or their JSON, once it is packed
    thinned_length: Whole = 0

    @property
    def points(self) -> list[Point]:
        return self.stored if isinstance(self.stored, list) else _decode_points(self.stored)

    def pack(self) -> None:
        """It then takes a quarter of the memory, and its points are decoded for each use."""
        if isinstance(self.stored, list):
            self.stored = cast(list[Point], msgspec.Raw(msgspec.json.encode(self.stored)))

    def add(self, t: float, value: float, detail: int) -> None:
        """No stretch gets longer than its age divided by `detail`."""
        if type(points := self.stored) is not list:
            points = self.stored = self.points
        if points and t <= points[-1].t:
            return
        points.append(Point(t, t, value, value))
        if (length := len(points)) > _LEAST_POINTS and length > self.thinned_length * 1.2:
            self._thin(t, detail)

    def _thin(self, now: float, detail: int) -> None:
        points = self.stored
        kept = [last := points[0]]
        for point, following in itertools.pairwise(points[1:]):
            if (end := following.start) - last.start > (now - end) / detail:
                kept.append(last := point)
                continue
            if point.high > last.high:
                last.high = point.high
            if point.low < last.low:
                last.t, last.low = point.t, point.low
        self.stored = [*kept, points[-1]]
        self.thinned_length = len(self.stored)


class Histogram(msgspec.Struct, array_like=True):
    """How often a figure had each size, to within 5%."""

    counts: dict[Annotated[int, msgspec.Meta(ge=-1000, le=1100)], Whole] = {}

    def add(self, value: float) -> None:
        size = math.ceil(math.log2(max(value, 1e-3)) * _STEPS_PER_DOUBLING)
        self.counts[size] = self.counts.get(size, 0) + 1

    def quantile(self, share: float) -> float | None:
        left = sum(self.counts.values()) * share
        for size, count in sorted(self.counts.items()):
            if (left := left - count) <= 0:
                return float(2 ** (size / _STEPS_PER_DOUBLING))
        return None


def add_point(
    traces: dict[str, Trace], name: str, t: float, value: float | None, detail: int = 16
) -> None:
    if value is not None:
        if (trace := traces.get(name)) is None:
            trace = traces[name] = Trace()
        trace.add(t, value, detail)
