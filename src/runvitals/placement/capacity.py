"""What each node or GPU of a cluster can really take."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runvitals.cluster.state import HEADROOM, TYPED, Node, free_memory, has_failed_driver
from runvitals.core.gpu_health import why_unfit
from runvitals.core.snapshot import Device
from runvitals.core.units import size
from runvitals.placement.plan import Excluded, Place

_FREE = "memory.free_bytes"
_RESERVE_SHARE = 0.1
_LEAST_GPU_RESERVE = 1 << 30  # a CUDA context and its libraries take about half of this


class _Offer(NamedTuple):
    device: str | None  # None stands for the whole node
    free: int | str  # bytes, or the reason why it offers nothing
    least_reserve: int = 0


def find_places(
    nodes: list[Node], on: str, reserve: int | None, most: int | None
) -> tuple[list[Place], list[Excluded]]:
    """Without a `reserve`, measured memory gets the default one. No place offers over `most`."""
    # A GPU that cannot be read is still a GPU: its shard must not be planned against RAM.
    snapshots = (node.snapshot for node in nodes if node.snapshot)
    has_gpus = any(each.devices or has_failed_driver(each) for each in snapshots)
    on_gpus = on == "gpu" or (on == "auto" and has_gpus)
    places, excluded = [], []
    for node in nodes:
        for device, free, least in _offers(node, on_gpus):
            if isinstance(free, str):
                excluded.append(Excluded(node.node, free, device))
                continue
            default = 0 if _is_typed(node) else max(int(free * _RESERVE_SHARE), least)
            if free > (kept := default if reserve is None else reserve):
                places.append(Place(node.node, device or "cpu", min(free - kept, most or free)))
            else:
                excluded.append(Excluded(node.node, no_room(free, kept), device))
    return places, excluded


def no_room(free: int, reserve: int) -> str:
    within = f"its {size(free)} is within the reserve of {size(reserve)}"
    return within if free else "nothing is free"


def named_devices(devices: list[Device]) -> Iterator[tuple[str, Device]]:
    for position, device in enumerate(devices):
        index = position if device.index is None else device.index
        yield "mps" if device.kind == "mps" else f"{device.kind}:{index}", device


def _offers(node: Node, on_gpus: bool) -> Iterable[_Offer]:
    if node.status != "ok" or (snapshot := node.snapshot) is None:
        return [_Offer(None, f"{node.status}: {node.reason or 'it has no reading'}")]
    ram = _free_or_why(free_memory(snapshot), snapshot.missing.get(HEADROOM))
    if not on_gpus:
        return [_Offer(None, ram)]
    if snapshot.devices:
        return _gpu_offers(snapshot.devices, ram)
    if _is_typed(node):
        return [_Offer("gpu", ram)]
    if has_failed_driver(snapshot):
        why = snapshot.missing.get("devices", "their driver fails")
        return [_Offer(None, f"its GPUs are unknown: {why}")]
    return [_Offer(None, "it has no GPU")]


def _gpu_offers(devices: list[Device], ram: int | str) -> Iterator[_Offer]:
    """Devices with unified memory share the node's RAM, so only the first of them offers it."""
    first_unified = None
    for name, device in named_devices(devices):
        if (fault := why_unfit(device.metrics)) and (device.unified or _FREE in device.metrics):
            yield _Offer(name, f"it {fault}")
        elif not device.unified:
            free = _free_or_why(device.metrics.get(_FREE), device.missing.get(_FREE))
            yield _Offer(name, free, _LEAST_GPU_RESERVE)
        elif first_unified:
            yield _Offer(name, f"it shares its memory with {first_unified}")
        else:
            first_unified, limit = name, device.metrics.get("memory.limit_bytes")
            yield _Offer(name, ram if isinstance(ram, str) else min(ram, int(limit or ram)))


def _free_or_why(free: float | None, why: str | None) -> int | str:
    unknown = f"its free memory is unknown: {why or 'it was not reported'}"
    return unknown if free is None else int(free)


def _is_typed(node: Node) -> bool:
    origins = node.snapshot.sources.values() if node.snapshot else []
    return any(origin.source == TYPED for origin in origins)
