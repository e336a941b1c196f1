"""Snapshots from JSON that another node or program wrote, which may be partial or wrong."""

from typing import Any

import msgspec

from runvitals.cluster.state import FORMAT, HEADROOM
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.core.snapshot import Metrics, Snapshot

_NAME_CHARACTERS = 253
_MOST_NODES, _MOST_DEVICES = 100_000, 1000
_DEVICE_DEFAULTS = {"id": "", "name": "", "unified": False, "metrics": {}, "missing": {}}
_ORIGIN_DEFAULTS: dict[str, Any] = {"source": None, "age_seconds": 0, "skipped": []}
# For each total: the metric of what is free, and the prefixes of the metrics that depend on it.
_MEMORY_TOTALS = {
    "host.memory.total_bytes": (HEADROOM, ("host.memory.", "job.memory.")),
    "memory.total_bytes": ("memory.free_bytes", ("memory.",)),
}


def parse_snapshot(content: Any) -> Snapshot:
    """Only `node` and `metrics` are required. Impossible figures are dropped."""
    if not isinstance(content, dict) or not {"node", "metrics"} <= content.keys():
        raise InputError("it is not a runvitals snapshot")
    check_format(content, "its snapshot")
    devices, sources = content.get("devices") or [], content.get("sources") or {}
    if any(isinstance(x, list | dict) and len(x) > _MOST_DEVICES for x in (devices, sources)):
        raise InputError(f"its snapshot lists over {_MOST_DEVICES} devices or sources")
    if isinstance(devices, list):
        devices = [_completed(each, _DEVICE_DEFAULTS) for each in devices]
    if isinstance(sources, dict):
        sources = {topic: _completed(each, _ORIGIN_DEFAULTS) for topic, each in sources.items()}
    whole = _completed(content, {"time": 0})
    whole |= {"processes": [], "devices": devices, "sources": sources}
    try:
        snapshot = msgspec.convert(whole, Snapshot)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"its snapshot is damaged ({error})") from None
    snapshot.node = snapshot.node[:_NAME_CHARACTERS]
    snapshot.metrics = whole["metrics"]  # converting has turned its integers into floats
    for device, given in zip(snapshot.devices, devices, strict=True):
        device.metrics = given["metrics"]
    return snapshot


def check_format(content: dict[str, Any], what: str) -> None:
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise InputError(f"{what} is in format {version}; upgrade runvitals to read it")


def check_node_count(count: int, where: str) -> None:
    if count > _MOST_NODES:
        raise InputError(f"{where} lists {count} nodes, and the limit is {_MOST_NODES}")


def possible_figures(metrics: dict[str, Any]) -> Metrics:
    kept = {k: v for k, v in metrics.items() if type(v) in (int, float) and 0 <= v <= MOST_BYTES}
    # A source that reports no memory at all, or more free than there is, has failed to read it.
    for total, (free, prefixes) in _MEMORY_TOTALS.items():
        if total in kept and not max(1, kept.get(free, 0)) <= kept[total]:
            kept = {name: value for name, value in kept.items() if not name.startswith(prefixes)}
    return kept


def _completed(entry: Any, defaults: dict[str, Any]) -> Any:
    """What has the wrong type is passed on, so that msgspec can say what is wrong with it."""
    if not isinstance(entry, dict):
        return entry
    entry = defaults | entry
    if isinstance(entry.get("metrics"), dict):
        entry["metrics"] = possible_figures(entry["metrics"])
    return entry
