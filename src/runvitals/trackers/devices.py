"""Chooses the tracker for a device."""

import re
from typing import Protocol

from runvitals.model.errors import InputError
from runvitals.model.warn import warn_once
from runvitals.trackers.cpu import CpuTracker

_DEVICE = re.compile(r"([a-z][a-z0-9_]*)(:[0-9]+)?")


class Tracker(Protocol):
    def get_stats(self) -> dict[str, float]: ...
    def reset(self) -> None: ...


def tracker(device: object = "cpu", *, reset_peaks: bool = True) -> Tracker:
    """A stat tracker for a device, given as a name such as `"cpu"` or as a `torch.device`.

    `reset()` clears the kernel's peak counter for this process, which other tools can see.
    With `reset_peaks=False` it leaves the counter alone, and then misses a spike between two
    calls unless that is the highest so far.
    """
    named = None if device is None else _DEVICE.fullmatch(str(device).strip().lower())
    if named is None:
        raise InputError(f"{device!r} is not a device; name one such as 'cpu' or 'cuda:0'")
    if (kind := named[1]) != "cpu":
        warn_once(("device", kind), f"no tracker for {kind!r} devices; giving host-side figures")
    return CpuTracker(reset_peaks=reset_peaks)
