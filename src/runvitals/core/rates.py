"""Rates, derived from two readings of the counters that the catalogue names."""

from math import inf

from runvitals.core.catalogue import METRICS
from runvitals.core.snapshot import Metrics

_RATES = [
    (name, each.rate_of, each.per, name.endswith("_cores"))
    for name, each in METRICS.items()
    if each.rate_of
]
_TICK_NOISE = 1.5


class Rates:
    def __init__(self, interval_seconds: float) -> None:
        # CPU time moves in 10 ms ticks, so readings that follow each other closely give noise.
        self._shortest = min(0.25, interval_seconds / 2)
        self.last: tuple[float, Metrics] | None = None  # the reading that rates are taken from

    def update(self, time: float, metrics: Metrics) -> Metrics:
        """The rates since the last reading. A counter that fell was reset, and gives none."""
        since, old = self.last or (-inf, {})
        if (seconds := time - since) <= self._shortest:
            return {}
        rates, cores = {}, metrics.get("host.cpu.total_cores", inf)
        for name, counter, per, is_in_cores in _RATES:
            if (rise := _rise(counter, old, metrics)) is None:
                continue
            span = _rise(per, old, metrics) if per else seconds
            most = cores if is_in_cores else inf
            # A reader that stalls between a counter and its clock makes the next rate far too high.
            if span and (rate := rise / span) <= most * _TICK_NOISE:
                rates[name] = most if most < rate else rate
        self.last = time, metrics
        return rates


def _rise(counter: str, before: Metrics, now: Metrics) -> float | None:
    old, new = before.get(counter), now.get(counter)
    return None if old is None or new is None or new < old else new - old
