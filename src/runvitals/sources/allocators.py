"""What this process's PyTorch allocators hold. torch is never imported, nor CUDA started."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from runvitals.core.allocation import Allocation
from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.sources.apple.system import has_started_metal
from runvitals.sources.launcher import hiding_variables

TorchReports = Sequence[tuple[int, Allocation]]  # each with the PID that it is of


def started_backend(kind: str) -> Any:
    """`torch.cuda` or `torch.xpu`, once the job has initialised it. A fork's has not."""
    backend = getattr(sys.modules.get("torch"), kind, None)
    is_initialized = getattr(backend, "is_initialized", None)  # absent while torch is importing
    return backend if is_initialized and is_initialized() else None


def read_allocation(kind: str, ordinal: int) -> Allocation | None:
    """None until the job has started that kind of device."""
    if kind == "mps":
        return _read_mps()
    backend = started_backend(kind)
    if not (stats := backend and backend.memory_stats_as_nested_dict(ordinal)):
        return None
    active, reserved = stats["active_bytes"]["all"], stats["reserved_bytes"]["all"]
    allocation = Allocation(
        **_describe(backend, kind, ordinal),
        active_bytes=active["current"],
        reserved_bytes=reserved["current"],
        peak_active_bytes=active["peak"],
        peak_reserved_bytes=reserved["peak"],
    )
    if kind != "cuda" or backend.get_allocator_backend() != "native":  # others leave these at 0
        return allocation
    return allocation._replace(
        split_bytes=stats.get("inactive_split_bytes", {}).get("all", {}).get("current"),
        retries=stats.get("num_alloc_retries"),
        ooms=stats.get("num_ooms"),
    )


def read_allocations() -> list[Allocation]:
    """Of each device on which this process has held, or asked for, memory. Never raises."""
    if "torch" not in sys.modules:
        return []
    try:
        found = (read_allocation(*place) for place in _started_devices())
        return [a for a in found if a and (a.reserved_bytes or a.peak_reserved_bytes or a.ooms)]
    except Exception as error:
        warn_once("allocators", f"cannot read torch's allocator ({reason_for(error)})")
        return []


def cuda_uuids() -> list[str]:
    """In CUDA's own order, which is known for certain only once CUDA has started."""
    with contextlib.suppress(Exception):
        if backend := started_backend("cuda"):
            ordinals = range(backend.device_count())
            return [_describe(backend, "cuda", ordinal)["uuid"] or "" for ordinal in ordinals]
    return []


def _started_devices() -> Iterator[tuple[str, int]]:
    for kind in ("cuda", "xpu"):
        if backend := started_backend(kind):
            yield from ((kind, ordinal) for ordinal in range(backend.device_count()))
    # torch cannot say whether MPS is in use, and asking it for figures would start Metal.
    if has_started_metal():
        yield "mps", 0


@functools.cache
def _describe(backend: Any, kind: str, ordinal: int) -> dict[str, Any]:
    properties = backend.get_device_properties(ordinal)
    uuid, address = getattr(properties, "uuid", None), None
    if hasattr(properties, "pci_bus_id"):
        place = properties.pci_domain_id, properties.pci_bus_id, properties.pci_device_id
        address = "{:04x}:{:02x}:{:02x}.0".format(*place)
    if kind == "cuda" and getattr(sys.modules["torch"].version, "hip", None):
        kind = "rocm"
    return {
        "kind": kind,
        "ordinal": ordinal,
        "name": properties.name,
        "entry": _entry(kind, ordinal),
        "uuid": None if uuid is None else str(uuid),
        "address": address,
        "total_bytes": properties.total_memory or None,
    }


def _entry(kind: str, ordinal: int) -> str:
    entry = str(ordinal)
    for variable in reversed(hiding_variables(kind, os.environ)):
        entries = os.environ.get(variable, "").split(",")
        if entry.isdecimal() and int(entry) < len(entries):
            entry = entries[int(entry)].strip() or entry
    return entry


def _read_mps() -> Allocation | None:
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "mps") or not torch.backends.mps.is_built():
        return None
    mps = torch.mps
    advised = mps.recommended_max_memory() if hasattr(mps, "recommended_max_memory") else None
    held = mps.current_allocated_memory(), mps.driver_allocated_memory()
    return Allocation("mps", 0, "Apple GPU", "0", None, None, advised or None, *held)
