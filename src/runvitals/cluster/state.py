"""A cluster's nodes, as `cluster --json` prints them, whichever source they came from."""

import time
from typing import Annotated, Literal

import msgspec

from runvitals.core.codes import Reason
from runvitals.core.gpu_health import why_unfit
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.core.units import duration
from runvitals.core.warn import warn_once

Status = Literal["ok", "stale", "unreachable", "unknown"]

FORMAT = 1
TYPED = "typed"  # the source of a size that a user gave
STALE_SECONDS = 5.0
HEADROOM = "job.memory.headroom_bytes"

_MOST_AGE_SECONDS = 1e10
_DRIVERS = ("nvml: ", "sysfs: ", "metal: ", "driver: ")  # how the first release words a failure
_BEST_FIRST = ("ok", "stale", "unknown", "unreachable")


class Node(msgspec.Struct):
    node: str
    status: Status
    age_seconds: Annotated[float, msgspec.Meta(ge=0, le=_MOST_AGE_SECONDS)] | None = None
    reason: str | None = None
    snapshot: Snapshot | None = None
    address: str | None = None  # as its source knows it: a URL, a target, or a node's id


def stale_after(interval_seconds: float | None) -> float:
    return max(STALE_SECONDS, 2.5 * (interval_seconds or 0))


def memory_origin(snapshot: Snapshot | None) -> Origin | None:
    return snapshot.sources.get("host.memory") if snapshot else None


def snapshot_age(snapshot: Snapshot) -> float | None:
    """By the node's own clock."""
    return origin.age_seconds if (origin := memory_origin(snapshot)) else None


def classify(snapshot: Snapshot, age: float | None, address: str | None, limit: float) -> Node:
    """Stale if `age` is over `limit`. Ages are compared, since the nodes' clocks may differ."""
    if age is not None and not 0 <= age < _MOST_AGE_SECONDS:
        age = _MOST_AGE_SECONDS
    node = Node(snapshot.node, "ok", age and round(age, 2), None, snapshot, address)
    has_a_gpu = any("memory.free_bytes" in device.metrics for device in snapshot.devices)
    if age and not age <= limit:
        node.status, node.reason = "stale", f"its last reading is {duration(age)} old"
    elif free_memory(snapshot) is None and not has_a_gpu:
        why = snapshot.missing.get("host.memory.total_bytes") or snapshot.missing.get(HEADROOM)
        node.status, node.reason = "unknown", f"its memory is unknown: {why or 'none is reported'}"
    return node


def free_memory(snapshot: Snapshot) -> int | None:
    """The headroom, or the host's available memory if the snapshot mentions no other limit."""
    metrics = snapshot.metrics
    has_a_limit = HEADROOM in snapshot.missing or "cgroup.memory.limit_bytes" in metrics
    fallback = None if has_a_limit else metrics.get("host.memory.available_bytes")
    free = metrics.get(HEADROOM, fallback)
    return None if free is None else int(free)


def memory_limit(metrics: Metrics) -> float | None:
    return metrics.get("job.memory.limit_bytes", metrics.get("host.memory.total_bytes"))


def free_gpu_memory(snapshot: Snapshot) -> list[float | None]:
    """For each device that has memory of its own, and is fit for work."""
    fit = (each for each in snapshot.devices if not each.unified and not why_unfit(each.metrics))
    return [each.metrics.get("memory.free_bytes") for each in fit]


def has_failed_driver(snapshot: Snapshot) -> bool:
    """If so, the node probably has GPUs though it lists none."""
    if code := snapshot.missing_codes.get("devices"):
        return code == Reason.FAILED
    return snapshot.missing.get("devices", "").startswith(_DRIVERS)


def new_snapshot(node: str, source: str, metrics: Metrics, devices: list[Device]) -> Snapshot:
    """For a source that gives only a few figures."""
    sources = {"host.memory": Origin(source, 0.0, [])}
    return Snapshot(node=node, time=time.time(), metrics=metrics, devices=devices, sources=sources)


def merged(sources: list[list[Node]]) -> list[Node]:
    """A node listed twice is taken from the first source, and there from its best entry."""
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
    return list(kept.values())


def _warn_twice(kept: Node, other: Node) -> None:
    where = f", as it is at {kept.address}" if kept.address not in (None, other.address) else ""
    warn_once(("twice", kept.node), f"{kept.node} is listed twice, and counts once{where}")
