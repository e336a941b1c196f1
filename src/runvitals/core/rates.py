"""Rates, derived from two readings of the counters that the catalogue names."""

from math import inf

from runvitals.core.catalogue import METRICS
from runvitals.core.snapshot import Metrics

_RATES = [(name, each.rate_of, each.per) for name, each in METRICS.items() if each.rate_of]
_TICK_NOISE = 1.5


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
