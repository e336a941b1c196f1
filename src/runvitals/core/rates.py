"""Rates, derived from two readings of the counters that the catalogue names."""

from collections.abc import Collection, Iterator
from itertools import pairwise, starmap
from math import inf
from typing import Any

from runvitals.core.catalogue import METRICS
from runvitals.core.snapshot import Metrics

RATES = [  # name, counter, the counter to divide by (None for time), and whether it is in cores
    (name, each.rate_of, each.per, name.endswith("_cores"))
    for name, each in METRICS.items()
    if each.rate_of
]
TICK_NOISE = 1.5  # cores in use up to this many times the host's are capped; more are dropped
CORES = "host.cpu.total_cores"
_Column = list[float | None]


class Rates:
    def __init__(self, interval_seconds: float) -> None:
        self._shortest = _shortest(interval_seconds)
        self.last: tuple[float, Metrics] | None = None  # the reading that rates are taken from

    def update(self, time: float, metrics: Metrics) -> Metrics:
        """The rates since the last reading. A counter that fell was reset, and gives none."""
        since, old = self.last or (-inf, {})
        if (seconds := time - since) <= self._shortest:
            return {}
        rates, cores = {}, metrics.get(CORES, inf)
        for name, counter, per, is_in_cores in RATES:
            if (rise := _rise(old.get(counter), metrics.get(counter))) is None:
                continue
            span = _rise(old.get(per), metrics.get(per)) if per else seconds
            if span and (rate := _within(rise / span, cores if is_in_cores else inf)) is not None:
                rates[name] = rate
        self.last = time, metrics
        return rates


class ColumnRates:
    """The same rates, of many readings at once."""

    def __init__(self, interval_seconds: float, wanted: Collection[str]) -> None:
        self._interval = interval_seconds
        self._rates = [each for each in RATES if each[0] in wanted]
        self._time = -inf
        self._last: dict[str, float | None] = {}
        self.needed = {
            *wanted,
            CORES,
            *(name for each in self._rates for name in each[:3] if name),
        }

    def update(self, times: list[float], columns: dict[str, _Column]) -> dict[str, _Column]:
        if not (indexes := far_enough_apart(times, self._interval, self._time)):
            return {}
        taken = [times[index] for index in indexes]
        seconds = [new - old for old, new in pairwise([self._time, *taken])]
        self._time = taken[-1]
        if len(indexes) < len(times):
            columns = {name: [each[index] for index in indexes] for name, each in columns.items()}
        rates = {}
        for name, counter, per, is_in_cores in self._rates:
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
            if is_in_cores and CORES in columns:
                found = list(map(_within, found, columns[CORES]))
            if len(indexes) < len(times):
                found = list(map(dict(zip(indexes, found, strict=True)).get, range(len(times))))
            rates[name] = found
        self._last = {name: each[-1] for name, each in columns.items()}
        return rates

    def _pairs(self, name: str, columns: dict[str, _Column]) -> Iterator[tuple[Any, Any]]:
        return pairwise([self._last.get(name), *columns[name]])


def far_enough_apart(times: list[float], interval_seconds: float, since: float = -inf) -> list[int]:
    """The indexes of the readings that rates are taken between."""
    indexes, shortest = [], _shortest(interval_seconds)
    for index, time in enumerate(times):
        if time - since > shortest:
            indexes.append(index)
            since = time
    return indexes


def _shortest(interval_seconds: float) -> float:
    """CPU time moves in 10 ms ticks, so readings that follow each other closely give noise."""
    return min(0.25, interval_seconds / 2)


def _rise(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None or new < old else new - old


def _within(rate: float | None, most: float | None) -> float | None:
    """A reader that stalls between a counter and its clock makes the next rate far too high."""
    if rate is None or most is None or rate <= most:
        return rate
    return most if rate <= most * TICK_NOISE else None
