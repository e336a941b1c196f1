"""Chooses the tracker for a device."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.injob.trackers.accelerator import AcceleratorTracker
from runvitals.injob.trackers.cpu import CpuTracker

_DEVICE = re.compile(r"([a-z][a-z0-9_]*)(?::([0-9]{1,9}))?")
_BACKENDS = {"cuda": "cuda", "hip": "cuda", "rocm": "cuda", "mps": "mps", "xpu": "xpu"}


class Tracker(Protocol):
    def get_stats(self) -> dict[str, float]: ...
    def reset(self) -> None: ...


_factories: dict[str, Callable[[Any], Tracker]] = {}
_being_made: ContextVar[tuple[str, ...]] = ContextVar("being_made", default=())


def tracker(device: object = "cpu", *, reset_peaks: bool = True) -> Tracker:
    """A stat tracker for a device, given as a name such as `"cuda:1"` or as a `torch.device`.

    `reset()` clears the kernel's and torch's peak counters for this process, which other tools
    can see. With `reset_peaks=False` it leaves them alone, and then misses a spike between two
    calls unless that is the highest so far.
    """
    kind, _ = parse_device(device)
    if not is_registered(kind):
        return own_tracker(device, CpuTracker, reset_peaks=reset_peaks)
    token = _being_made.set((*_being_made.get(), kind))
    try:
        return _factories[kind](device)
    finally:
        _being_made.reset(token)


def own_tracker(device: object, host: type[CpuTracker], *, reset_peaks: bool) -> Tracker:
    kind, ordinal = parse_device(device)
    host_side = host(reset_peaks=reset_peaks)
    if kind in _BACKENDS:
        return AcceleratorTracker(_BACKENDS[kind], ordinal, host_side, reset_peaks=reset_peaks)
    if kind != "cpu" and kind not in _factories:
        warn_once(("device", kind), f"no tracker for {kind!r} devices; giving host-side figures")
    return host_side


def parse_device(device: object) -> tuple[str, int | None]:
    named = None if device is None else _DEVICE.fullmatch(str(device).strip().lower())
    if named is None:
        raise InputError(f"{device!r} is not a device; name one such as 'cpu' or 'cuda:0'")
    return named[1], None if named[2] is None else int(named[2])


def is_registered(kind: str) -> bool:
    return kind in _factories and kind not in _being_made.get()


def register_tracker(device_type: str, factory: Callable[[Any], Tracker] | None) -> None:
    """Have `tracker(device)` return `factory(device)` for devices of a type, such as `"npu"`.

    It replaces any tracker of that type, ours included, and None brings ours back. Within the
    factory, `tracker(device)` gives ours, to build on.
    """
    named = _DEVICE.fullmatch(device_type.strip().lower()) if isinstance(device_type, str) else None
    if named is None or named[2] is not None:
        raise InputError(f"{device_type!r} is not a device type; name one such as 'cpu' or 'npu'")
    if factory is None:
        _factories.pop(named[1], None)
    elif callable(factory):
        _factories[named[1]] = factory
    else:
        raise InputError(f"a factory takes a device and returns a tracker; {factory!r} does not")
