"""A sample, before it is published or recorded."""

import msgspec

from runvitals.core.catalogue import METRICS
from runvitals.core.disks import Disk
from runvitals.core.snapshot import Metrics, Origin
from runvitals.sources.devices import Card
from runvitals.sources.processes import Ending, Reading


class Sample(msgspec.Struct):
    """What every source said at one time."""

    monotonic: float
    metrics: Metrics = {}
    processes: list[Reading] = []
    reasons: dict[str, str] = {}  # why a metric, or all that start with a topic, may be absent
    sources: dict[str, Origin] = {}
    devices: list[Card] = []
    codes: dict[str, str] = {}  # of the reason under `devices`
    endings: list[Ending] = []  # since the sample before, if a watcher follows them
    disks: list[Disk] = []  # those that have changed, likewise

    def missing(self, *, rates: bool = True) -> dict[str, str]:
        """The reason for each metric that is absent, and under `devices` for having none."""
        wanted = (name for name, metric in METRICS.items() if rates or not metric.rate_of)
        missing = {name: self.reason(name) for name in wanted if name not in self.metrics}
        return missing | {key: self.reasons[key] for key in self.reasons.keys() & {"devices"}}

    def reason(self, name: str) -> str:
        metric = METRICS[name]
        if metric.rate_of and metric.rate_of not in self.metrics:
            return self.reason(metric.rate_of)
        topic = ".".join(name.split(".")[:2]).replace("host.swap", "host.memory")
        return self.reasons.get(name) or self.reasons.get(topic) or metric.absent
