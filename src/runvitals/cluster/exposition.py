"""An agent's figures under Prometheus's names. Rates are left to Prometheus."""

from collections.abc import Iterator

from prometheus_client import Metric as Family
from prometheus_client import generate_latest

from runvitals.cluster import protocol
from runvitals.cluster.state import has_failed_driver
from runvitals.core.catalogue import DEVICE_METRICS, METRICS, Metric
from runvitals.core.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels = dict[str, str]


class _Families:
    def __init__(self) -> None:
        self._families: dict[str, Family] = {}

    def collect(self) -> Iterator[Family]:
        return iter(self._families.values())

    def add(self, name: str, about: str, labels: Labels, value: float, kind: str = "gauge") -> None:
        if name not in self._families:
            self._families[name] = Family(name, about, kind)
        self._families[name].add_sample(name + "_total" * (kind == "counter"), labels, value)

    def add_metric(self, prefix: str, metric: Metric, labels: Labels, value: float) -> None:
        if metric.kind != "rate":
            name = protocol.series_name(prefix + metric.name)
            self.add(name, f"{metric.name}: {metric.meaning}", labels, value, metric.kind)


def exposition(snapshot: Snapshot, scope: str, age: float, interval: float) -> bytes:
    families = _Families()
    about = {"nodename": snapshot.node, "scope": scope}
    families.add(protocol.AGENT, "The agent's node and scope.", about, 1)
    families.add(protocol.AGE, "Time since the agent's last sample.", {}, round(age, 3))
    families.add(protocol.INTERVAL, "Time between the agent's samples.", {}, interval)
    for name, value in snapshot.metrics.items():
        families.add_metric("", METRICS[name], {}, value)
    for device in snapshot.devices:
        labels = {"device": device.id, "kind": device.kind, "index": str(device.index)}
        facts = {"model": device.name, "unified": str(device.unified).lower()}
        families.add(protocol.DEVICE, "A device, whether or not it can be read.", labels | facts, 1)
        for name, value in device.metrics.items():
            families.add_metric("device.", DEVICE_METRICS[name], labels, value)
    if has_failed_driver(snapshot):
        meaning = "1 while a GPU's driver fails and lists no device."
        families.add(protocol.FAILED_DRIVER, meaning, {}, 1)
    for topic, origin in snapshot.sources.items():
        states = {each.source: 0 for each in origin.skipped}
        for source, state in (states | ({origin.source: 1} if origin.source else {})).items():
            meaning = "1 for the source in use, 0 for a better one that is absent or failing."
            families.add(protocol.SOURCE, meaning, {"topic": topic, "source": source}, state)
        if origin.source:
            labels = {"topic": topic, "source": origin.source}
            meaning = "Age of the reading from the source in use."
            families.add("runvitals_source_age_seconds", meaning, labels, origin.age_seconds)
    return generate_latest(families)
