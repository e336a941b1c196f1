"""Counts the Xid errors of each device. The driver queues them, but only once we have asked."""

import contextlib
import ctypes
from collections import defaultdict

import pynvml as nvml

from runvitals.core.gpu_health import XID_GROUPS, xid
from runvitals.core.snapshot import Metrics
from runvitals.sources.nvidia.boards import Gpu
from runvitals.sources.nvidia.calls import Handle, Refused, call

_MOST_AT_ONCE = 256  # a failing board can send them without end
_WHOLE_BOARD = 0xFFFFFFFF
_NONE_YET: Metrics = {f"health.{group}_xids": 0 for group in XID_GROUPS}


class Xids:
    def __init__(self) -> None:
        self._events: Handle | None = None
        self._watched: dict[int | None, list[Gpu]] = {}  # by the address of their board's handle
        self._refusals: dict[str, str] = {}
        self._figures: dict[str, Metrics] = {}  # by device, from when it has been watched a while

    def watch(self, gpus: list[Gpu]) -> None:
        """A lost board stays watched, since its last events may still be in the queue."""
        boards = defaultdict(list)
        for gpu in gpus:
            if gpu.handle:
                boards[_address(gpu.board_handle)].append(gpu)
        for address, own in boards.items():
            try:
                if address not in self._watched:
                    self._events = self._events or call("nvmlEventSetCreate")
                    kind = nvml.nvmlEventTypeXidCriticalError
                    call("nvmlDeviceRegisterEvents", own[0].board_handle, kind, self._events)
                self._watched[address] = own
            except Refused as error:
                self._refusals |= {gpu.card.id: str(error) for gpu in own}

    def take(self) -> dict[str, int]:
        """Count those that have come, and give the gravest of each device's. It does not wait."""
        for gpu in (gpu for own in self._watched.values() for gpu in own):
            self._figures.setdefault(gpu.card.id, dict(_NONE_YET))
        gravest = {}
        for device, number in sorted(self._queued(), key=lambda each: xid(each[1]).severity):
            figures, group = self._figures[device], xid(number).group
            figures[f"health.{group}_xids"] += 1
            figures[f"health.last_{group}_xid"] = gravest[device] = number
        return gravest

    def figures(self, device: str) -> Metrics:
        return self._figures.get(device, {})

    def reasons(self, device: str) -> dict[str, str]:
        if device in self._figures or device not in self._refusals:
            return {}
        return dict.fromkeys(_NONE_YET, self._refusals[device])

    def close(self) -> None:
        """The counts stay."""
        if self._events:
            with contextlib.suppress(Refused):
                call("nvmlEventSetFree", self._events)
        self._events, self._watched = None, {}

    def _queued(self) -> list[tuple[str, int]]:
        found: list[tuple[str, int]] = []
        with contextlib.suppress(Refused):  # an empty queue is a timeout
            for _ in range(_MOST_AT_ONCE if self._watched else 0):
                event = call("nvmlEventSetWait_v2", self._events, 0)
                for gpu in self._watched.get(_address(event.device), []):
                    if gpu.instance is None or event.gpuInstanceId in (gpu.instance, _WHOLE_BOARD):
                        found.append((gpu.card.id, event.eventData))
        return found


def _address(handle: Handle) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
