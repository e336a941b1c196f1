"""An agent's figures under Prometheus's names. Rates are left to Prometheus."""

from collections.abc import Iterator

from prometheus_client import Metric as Family
from prometheus_client import generate_latest

from runvitals.cluster.protocol import (
    AGE,
    AGENT,
    DEVICE,
    FAILED_DRIVER,
    INTERVAL,
    SOURCE,
    series_name,
)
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

    def add(
        self, name: str, meaning: str, labels: Labels, value: float, kind: str = "gauge"
    ) -> None:
        if name not in self._families:
            self._families[name] = Family(name, meaning, kind)
        self._families[name].add_sample(name + "_total" * (kind == "counter"), labels, value)

    def add_declared(self, name: str, metric: Metric, labels: Labels, value: float) -> None:
        if metric.kind != "rate":
            self.add(name, f"{metric.name}: {metric.meaning}", labels, value, metric.kind)


def exposition(snapshot: Snapshot, scope: str, age: float, interval: float) -> bytes:
    families = _Families()
    about = {"nodename": snapshot.node, "scope": scope}
    families.add(AGENT, "The agent's node and scope.", about, 1)
    families.add(AGE, "Time since the agent's last sample.", {}, round(age, 3))
    families.add(INTERVAL, "Time between its samples.", {}, interval)
    for name, value in snapshot.metrics.items():
        families.add_declared(series_name(name), METRICS[name], {}, value)
    for device in snapshot.devices:
        labels = {"device": device.id, "kind": device.kind, "index": str(device.index)}
        facts = {"model": device.name, "unified": str(device.unified).lower()}
        families.add(DEVICE, "A device, whether or not it can be read.", labels | facts, 1)
        for name, value in device.metrics.items():
            families.add_declared(
                series_name(f"device.{name}"), DEVICE_METRICS[name], labels, value
            )
    if has_failed_driver(snapshot):
        families.add(FAILED_DRIVER, "1 while a GPU's driver fails and lists no device.", {}, 1)
    for topic, origin in snapshot.sources.items():
        states = {each.source: 0 for each in origin.skipped}
        for source, state in (states | ({origin.source: 1} if origin.source else {})).items():
            meaning = "1 for the source in use, 0 for a better one that is absent or failing."
            families.add(SOURCE, meaning, {"topic": topic, "source": source}, state)
        if origin.source:
            labels = {"topic": topic, "source": origin.source}
            meaning = "Age of the reading from the source in use."
            families.add("runvitals_source_age_seconds", meaning, labels, origin.age_seconds)
    return generate_latest(families)
