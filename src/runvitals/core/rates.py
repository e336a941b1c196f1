"""Rates, derived from two readings of the counters that the catalogue names."""

from collections.abc import Collection, Iterator
from itertools import pairwise, starmap
from math import inf
from typing import Any

from runvitals.core.catalogue import METRICS
from runvitals.core.snapshot import Metrics

_RATES = [(name, each.rate_of, each.per) for name, each in METRICS.items() if each.rate_of]
_TICK_NOISE = 1.5
_CORES = "host.cpu.total_cores"
_Column = list[float | None]


class Rates:
    def __init__(self, interval_seconds: float) -> None:
        # CPU time moves in 10 ms ticks, so readings that follow each other closely give noise.
        self._shortest = min(0.25, interval_seconds / 2)
        self._time = -inf
        self._last: Metrics = {}

    def update(self, time: float, metrics: Metrics) -> Metrics:
        """The rates since the last reading. A counter that fell was reset, and gives none."""
        seconds = time - self._time
        if seconds <= self._shortest:
            return {}
        rates = {}
        for name, counter, per in _RATES:
            rise = self._rise(counter, metrics)
            span = self._rise(per, metrics) if per else seconds
            most = metrics.get("host.cpu.total_cores", inf) if name.endswith("_cores") else inf
            # A reader that stalls between a counter and its clock makes the next rate far too high.
            if rise is not None and span and rise / span <= most * _TICK_NOISE:
                rates[name] = min(rise / span, most)
        self._time, self._last = time, metrics
        return rates

    def _rise(self, counter: str, metrics: Metrics) -> float | None:
        old, new = self._last.get(counter), metrics.get(counter)
        return None if old is None or new is None or new < old else new - old


class ColumnRates:
    """The same rates, of many readings at once."""

    def __init__(self, interval_seconds: float, wanted: Collection[str]) -> None:
        self._shortest = _shortest(interval_seconds)
        self._rates = [each for each in _RATES if each[0] in wanted]
        self._time = -inf
        self._last: dict[str, float | None] = {}
        self.needed = {*wanted, _CORES, *(name for each in self._rates for name in each if name)}

    def update(self, times: list[float], columns: dict[str, _Column]) -> dict[str, _Column]:
        places, seconds = [], []
        for place, time in enumerate(times):
            if time - self._time > self._shortest:
                places.append(place)
                seconds.append(time - self._time)
                self._time = time
        if not places:
            return {}
        if len(places) < len(times):
            columns = {name: [each[place] for place in places] for name, each in columns.items()}
        rates = {}
        for name, counter, per in self._rates:
            if counter not in columns or (per and per not in columns):
                continue
            found = [
                None if old is None or new is None or new < old or not span else (new - old) / span
                for (old, new), span in zip(
                    self._pairs(counter, columns),
                    list(starmap(_rise, self._pairs(per, columns))) if per else seconds,
                    strict=True,
                )
            ]
            if name.endswith("_cores") and _CORES in columns:
                found = list(map(_within, found, columns[_CORES]))
            if len(places) < len(times):
                found = list(map(dict(zip(places, found, strict=True)).get, range(len(times))))
            rates[name] = found
        self._last = {name: each[-1] for name, each in columns.items()}
        return rates

    def _pairs(self, name: str, columns: dict[str, _Column]) -> Iterator[tuple[Any, Any]]:
        return pairwise([self._last.get(name), *columns[name]])


def _shortest(interval_seconds: float) -> float:
    """CPU time moves in 10 ms ticks, so readings that follow each other closely give noise."""
    return min(0.25, interval_seconds / 2)


def _rise(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None or new < old else new - old


def _within(rate: float | None, most: float | None) -> float | None:
    """A reader that stalls between a counter and its clock makes the next rate far too high."""
    if rate is None or most is None or rate <= most:
        return rate
    return most if rate <= most * _TICK_NOISE else None
