"""The stat tracker of a device whose memory torch allocates: CUDA, ROCm, XPU or MPS."""

import os
import threading
import weakref
from collections.abc import Callable

from runvitals.core.allocation import Allocation
from runvitals.core.errors import reason_for
from runvitals.core.snapshot import known
from runvitals.core.warn import warn_once
from runvitals.injob.sender import send
from runvitals.injob.trackers.cpu import CpuTracker
from runvitals.injob.trackers.high_water import HighWater
from runvitals.sources.allocators import read_allocation, started_backend

# They share torch's peak counters, so each must see those before any of them clears them.
_trackers: "weakref.WeakSet[AcceleratorTracker]" = weakref.WeakSet()


class AcceleratorTracker:
    def __init__(
        self, kind: str, ordinal: int | None, host: CpuTracker, *, reset_peaks: bool
    ) -> None:
        """Without an ordinal it follows the current device of the thread that makes it."""
        self._host = host
        self._kind, self._ordinal = kind, ordinal
        self._followed_thread = threading.get_ident() if ordinal is None else None
        self._reset_peaks = reset_peaks
        self._subject: tuple[int, str, int] | None = None  # the PID and device of the peaks
        self._active, self._reserved = HighWater(), HighWater()

    def get_stats(self) -> dict[str, float]:
        """The host-side figures, and the device's once the job has started it."""
        stats = self._host.get_stats()
        self._with_allocation(lambda allocation: stats.update(self._figures(allocation)))
        return stats

    def reset(self) -> None:
        """Start the peaks and the CPU interval anew."""
        self._host.reset()
        self._with_allocation(self._restart_peaks)

    def _with_allocation(self, action: Callable[[Allocation], None]) -> None:
        try:
            if allocation := self._read():
                action(allocation)
        except Exception as error:
            name = f"{self._kind}:{self._ordinal or 0}"
            warn_once(name, f"cannot read {name} ({reason_for(error)}); giving host-side figures")

    def _read(self) -> Allocation | None:
        backend = started_backend(self._kind)
        if backend and (self._ordinal is None or self._followed_thread == threading.get_ident()):
            self._ordinal = backend.current_device()
        if allocation := read_allocation(self._kind, ordinal := self._ordinal or 0):
            if self._subject != (subject := (os.getpid(), self._kind, ordinal)):
                self._subject, self._active, self._reserved = subject, HighWater(), HighWater()
            _trackers.add(self)
            self._observe(allocation)
        return allocation

    def _observe(self, allocation: Allocation) -> None:
        self._active.observe(allocation.active_bytes, allocation.peak_active_bytes)
        self._reserved.observe(allocation.reserved_bytes, allocation.peak_reserved_bytes)

    def _figures(self, allocation: Allocation) -> dict[str, float]:
        total, reserved = allocation.total_bytes, allocation.reserved_bytes
        figures: dict[str, float | None] = {
            "peak_active_mem_bytes": self._active.peak,
            "peak_active_mem_ratio": _ratio(self._active.peak, total),
            "peak_reserved_mem_bytes": self._reserved.peak,
            "peak_reserved_mem_ratio": _ratio(self._reserved.peak, total),
            "active_mem_bytes": allocation.active_bytes,
            "reserved_mem_bytes": reserved,
            "fragmentation_ratio": _ratio(allocation.split_bytes, reserved),
            "num_alloc_retries": allocation.retries,
            "num_ooms": allocation.ooms,
        }
        return known(figures)

    def _restart_peaks(self, before: Allocation) -> None:
        after = before
        if self._reset_peaks and (backend := started_backend(self._kind)):
            send("allocation", allocation=before)  # its peaks are about to be cleared
            backend.reset_peak_memory_stats(before.ordinal)
            after = read_allocation(self._kind, before.ordinal) or before
            for tracker in list(_trackers):
                if tracker._subject == self._subject:
                    tracker._observe(before)
                    tracker._observe(after)
        self._active.restart(after.active_bytes, after.peak_active_bytes)
        self._reserved.restart(after.reserved_bytes, after.peak_reserved_bytes)


def _ratio(part: int | None, whole: int | None) -> float | None:
    return None if part is None or not whole else part / whole
