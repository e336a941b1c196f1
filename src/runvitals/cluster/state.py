"""A cluster's state, as `cluster --json` prints it, whatever it came from."""

import time
from typing import Annotated, Any, Literal

import msgspec

from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.core.units import duration
from runvitals.core.warn import warn_once

Status = Literal["ok", "stale", "unreachable", "unknown"]

FORMAT = 1
TYPED = "typed"  # the source of a size that a user gave
STALE_SECONDS = 5.0
HEADROOM = "job.memory.headroom_bytes"

_AGES = 1e10
_NAME_CHARACTERS = 253
_DRIVERS = ("nvml: ", "sysfs: ", "metal: ", "driver: ")
_BEST_FIRST = ("ok", "stale", "unknown", "unreachable")
_MEMORY_OF = {
    "host.memory.total_bytes": (HEADROOM, ("host.memory.", "job.memory.")),
    "memory.total_bytes": ("memory.free_bytes", ("memory.",)),
}


class Node(msgspec.Struct):
    node: str
    status: Status
    age_seconds: Annotated[float, msgspec.Meta(ge=0, le=_AGES)] | None = None
    reason: str | None = None
    snapshot: Snapshot | None = None
    address: str | None = None  # as its source knows it: a URL, a target, or a node's id


class State(msgspec.Struct):
    format: int
    nodes: list[Node]


def stale_after(interval_seconds: float | None) -> float:
    return max(STALE_SECONDS, 2.5 * (interval_seconds or 0))


def snapshot_age(snapshot: Snapshot) -> float | None:
    """As the node itself has measured it."""
    origin = snapshot.sources.get("host.memory")
    return None if origin is None else origin.age_seconds


def judge(snapshot: Snapshot, age: float | None, address: str | None, most_age: float) -> Node:
    """`age` was measured on one clock, so it holds however the nodes' clocks differ."""
    if age is not None and not 0 <= age < _AGES:
        age = _AGES
    node = Node(snapshot.node, "ok", age and round(age, 2), None, snapshot, address)
    has_a_gpu = any("memory.free_bytes" in device.metrics for device in snapshot.devices)
    if age and not age <= most_age:
        node.status, node.reason = "stale", f"its last reading is {duration(age)} old"
    elif free_memory(snapshot) is None and not has_a_gpu:
        why = snapshot.missing.get("host.memory.total_bytes") or snapshot.missing.get(HEADROOM)
        node.status, node.reason = "unknown", f"its memory is unknown: {why or 'none is reported'}"
    return node


def free_memory(snapshot: Snapshot) -> int | None:
    """The host's stands in only where nothing is said of a limit."""
    metrics = snapshot.metrics
    has_a_limit = HEADROOM in snapshot.missing or "cgroup.memory.limit_bytes" in metrics
    free = metrics.get(
        HEADROOM, None if has_a_limit else metrics.get("host.memory.available_bytes")
    )
    return None if free is None else int(free)


def has_failed_driver(snapshot: Snapshot) -> bool:
    """Whether it may well have GPUs, though it lists none."""
    return snapshot.missing.get("devices", "").startswith(_DRIVERS)


def new_snapshot(node: str, source: str, metrics: Metrics, devices: list[Device]) -> Snapshot:
    """For a source that gives only a few figures."""
    return Snapshot(
        node=node,
        time=time.time(),
        metrics=metrics,
        processes=[],
        devices=devices,
        missing={},
        sources={"host.memory": Origin(source, 0.0, [])},
    )


def as_snapshot(content: Any) -> Snapshot:
    """From JSON, of which only `node` and `metrics` must be there. An impossible figure goes."""
    if not isinstance(content, dict) or not {"node", "metrics"} <= content.keys():
        raise InputError("it is not a runvitals snapshot")
    check_format(content, "its snapshot")
    devices, sources = content.get("devices") or [], content.get("sources") or {}
    whole: dict[str, Any] = {"time": 0, "missing": {}} | _possible(content) | {"processes": []}
    if isinstance(devices, list):
        plain: dict[str, Any] = {
            "id": "",
            "name": "",
            "unified": False,
            "metrics": {},
            "missing": {},
        }
        devices = [plain | _possible(each) if isinstance(each, dict) else each for each in devices]
    if isinstance(sources, dict):
        plain = {"source": None, "age_seconds": 0, "skipped": []}
        sources = {k: plain | v if isinstance(v, dict) else v for k, v in sources.items()}
    try:
        snapshot = msgspec.convert(whole | {"devices": devices, "sources": sources}, Snapshot)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"its snapshot is damaged ({error})") from None
    snapshot.node = snapshot.node[:_NAME_CHARACTERS]
    snapshot.metrics = whole["metrics"]  # in which whole numbers are still whole
    for device, given in zip(snapshot.devices, devices, strict=True):
        device.metrics = given["metrics"]
    return snapshot


def check_format(content: dict[str, Any], what: str) -> None:
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise InputError(f"{what} is in format {version}; upgrade runvitals to read it")


def merged(sources: list[list[Node]]) -> State:
    """Each node once: from the first source that has it, and by its best entry there."""
    kept: dict[str, Node] = {}
    for nodes in sources:
        names = {node.address: name for name, node in kept.items() if node.address}
        own: dict[str, Node] = {}
        for node in nodes:
            if earlier := kept.get(node.node) or kept.get(names.get(node.address or "", "")):
                _warn_twice(earlier, node)
            elif (first := own.setdefault(node.node, node)) is not node:
                best, other = sorted([first, node], key=lambda each: _BEST_FIRST.index(each.status))
                own[node.node] = best
                _warn_twice(best, other)
        kept |= own
    return State(FORMAT, list(kept.values()))


def _warn_twice(kept: Node, other: Node) -> None:
    where = f", as it is at {kept.address}" if kept.address not in (None, other.address) else ""
    warn_once(("twice", kept.node), f"{kept.node} is listed twice, and counts once{where}")


def _possible(holder: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(metrics := holder.get("metrics"), dict):
        return holder
    possible = {
        name: value
        for name, value in metrics.items()
        if type(value) in (int, float) and 0 <= value <= MOST_BYTES
    }
    # Whatever reports no memory at all, or more free than there is, could not read it.
    for total, (free, parts) in _MEMORY_OF.items():
        if total in possible and not max(1, possible.get(free, 0)) <= possible[total]:
            possible = {k: v for k, v in possible.items() if not k.startswith(parts)}
    return holder | {"metrics": possible}
