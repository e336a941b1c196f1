"""An agent's figures under Prometheus's names. Rates are left to Prometheus."""

from types import SimpleNamespace

from prometheus_client import Metric as Family
from prometheus_client import generate_latest

from runvitals.cluster import protocol
from runvitals.cluster.state import has_failed_driver
from runvitals.core.catalogue import METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.core.metric import Metric
from runvitals.core.snapshot import Snapshot


def exposition(snapshot: Snapshot, scope: str, age: float, interval: float) -> bytes:
    families: dict[str, Family] = {}

    def add(name: str, about: str, value: float, kind: str = "gauge", /, **labels: str) -> None:
        if kind != "rate":
            family = families.setdefault(name, Family(name, about, kind))
            family.add_sample(name + "_total" * (kind == "counter"), labels, value)

    def add_metric(prefix: str, name: str, metric: Metric, value: float, **labels: str) -> None:
        series = protocol.series_name(prefix + name)
        add(series, f"{name}: {metric.meaning}", value, metric.kind, **labels)

    add(protocol.AGENT, "The agent's node and scope.", 1, nodename=snapshot.node, scope=scope)
    add(protocol.AGE, "Time since the agent's last sample.", round(age, 3))
    add(protocol.INTERVAL, "Time between the agent's samples.", interval)
    for name, value in snapshot.metrics.items():
        add_metric("", name, METRICS[name], value)
    for device in snapshot.devices:
        labels = {"device": device.id, "kind": device.kind, "index": str(device.index)}
        facts = {"model": device.name, "unified": str(device.unified).lower()}
        add(protocol.DEVICE, "A device, whether or not it can be read.", 1, **labels, **facts)
        for name, value in device.metrics.items():
            add_metric("device.", name, DEVICE_METRICS[name], value, **labels)
    if has_failed_driver(snapshot):
        add(protocol.FAILED_DRIVER, "1 while a GPU's driver fails and lists no device.", 1)
    for topic, origin in snapshot.sources.items():
        meaning = "1 for the source in use, 0 for a better one that is absent or failing."
        tried = [*(each.source for each in origin.skipped), origin.source]
        for source in dict.fromkeys(filter(None, tried)):
            add(protocol.SOURCE, meaning, source == origin.source, topic=topic, source=source)
        if origin.source:
            meaning = "Age of the reading from the source in use."
            add(protocol.SOURCE_AGE, meaning, origin.age_seconds, topic=topic, source=origin.source)
    return generate_latest(SimpleNamespace(collect=families.values))
