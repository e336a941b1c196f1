"""What each node or GPU of a cluster can really take."""

from collections.abc import Iterator

from runvitals.cluster.state import TYPED, Node, free_memory, has_failed_driver
from runvitals.core.snapshot import Device, Snapshot
from runvitals.core.units import size
from runvitals.placement.plan import Excluded, Place

_RESERVE_SHARE = 0.1
_LEAST_GPU_RESERVE = 1 << 30  # a CUDA context and its libraries take about half of this


def uses_gpus(nodes: list[Node], on: str) -> bool:
    """A GPU that cannot be read is still a GPU: its shard must not be planned against RAM."""
    snapshots = (node.snapshot for node in nodes if node.snapshot)
    return on == "gpu" or (on == "auto" and any(map(_has_gpus, snapshots)))


def find_places(
    nodes: list[Node], *, on_gpus: bool, reserve: int | None, most: int | None
) -> tuple[list[Place], list[Excluded]]:
    """Without a `reserve`, measured memory gets the default one. No place offers over `most`."""
    places, excluded = [], []
    for node in nodes:
        if node.status != "ok" or node.snapshot is None:
            excluded.append(
                Excluded(node.node, f"{node.status}: {node.reason or 'it has no reading'}")
            )
            continue
        for device, free, is_card in _offers(node.snapshot, on_gpus):
            if isinstance(free, str):
                excluded.append(Excluded(node.node, free, device))
                continue
            kept = _default_reserve(node.snapshot, free, is_card) if reserve is None else reserve
            if free > kept:
                places.append(Place(node.node, device or "cpu", min(free - kept, most or free)))
            else:
                excluded.append(Excluded(node.node, no_room(free, kept), device))
    return places, excluded


def no_room(free: int, reserve: int) -> str:
    return (
        f"its {size(free)} is within the reserve of {size(reserve)}" if free else "nothing is free"
    )


def _offers(snapshot: Snapshot, on_gpus: bool) -> Iterator[tuple[str | None, int | str, bool]]:
    """Each device, what is free there or why it offers nothing, and if it has its own memory."""
    host = free_memory(snapshot)
    why = snapshot.missing.get("job.memory.headroom_bytes", "it was not reported")
    of_the_host = f"its free memory is unknown: {why}" if host is None else host
    if not on_gpus:
        yield None, of_the_host, False
    elif not snapshot.devices and _is_typed(snapshot):
        yield "gpu", of_the_host, False
    elif not snapshot.devices:
        why = snapshot.missing.get("devices", "")
        yield (
            None,
            f"its GPUs are unknown: {why}" if _has_gpus(snapshot) else "it has no GPU",
            False,
        )
    shared_by = None
    for position, device in enumerate(snapshot.devices if on_gpus else []):
        name = _name(device, position)
        if not device.unified:
            yield name, _free_on(device), True
        elif shared_by:
            yield name, f"it shares its memory with {shared_by}", False
        else:
            shared_by, limit = name, device.metrics.get("memory.limit_bytes")
            yield name, of_the_host if host is None else min(host, int(limit or host)), False


def _free_on(device: Device) -> int | str:
    if (free := device.metrics.get("memory.free_bytes")) is not None:
        return int(free)
    why = device.missing.get("memory.free_bytes", "it was not reported")
    return f"its free memory is unknown: {why}"


def _name(device: Device, position: int) -> str:
    if device.kind == "mps":
        return "mps"
    return f"{device.kind}:{position if device.index is None else device.index}"


def _default_reserve(snapshot: Snapshot, free: int, is_card: bool) -> int:
    return (
        0 if _is_typed(snapshot) else max(int(free * _RESERVE_SHARE), _LEAST_GPU_RESERVE * is_card)
    )


def _is_typed(snapshot: Snapshot) -> bool:
    return any(origin.source == TYPED for origin in snapshot.sources.values())


def _has_gpus(snapshot: Snapshot) -> bool:
    return bool(snapshot.devices) or has_failed_driver(snapshot)
