"""How a metric is declared. Its unit is the end of its name.

A meaning is also Prometheus's help, which is read alone, so each names what it measures.
"""

from functools import partial
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    kind: Literal["gauge", "counter", "rate"]
    meaning: str
    absent: str = "this system does not report it"
    rate_of: str | None = None
    per: str | None = None  # the counter that a rate is divided by, where that is not time


gauge = partial(Metric, "gauge")
counter = partial(Metric, "counter")
