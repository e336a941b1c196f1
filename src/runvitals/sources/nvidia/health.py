"""The state of each device's memory, and the recovery that its driver asks for."""

import math
import time
from collections.abc import Collection

import pynvml as nvml

from runvitals.core.gpu_health import Severity, xid
from runvitals.core.snapshot import Metrics
from runvitals.sources.devices import Card
from runvitals.sources.nvidia.calls import Handle, Refused, call, failing_alone

_CHECK_SECONDS = 30  # these change seldom, and an Xid announces most changes
# Drivers before 570 give no advice, and nothing tells us when a reset has been made.
_RESET_ASSUMED_SECONDS = 600
_RECOVERY_FIELD = 230  # NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, which older bindings do not name
_RESETS, _REBOOTS = (1, 4, 6), (2, 7)  # of NVML_GPU_RECOVERY_ACTION_*
_LOST, _RESET, _REBOOT = "health.lost", "health.reset_required", "health.reboot_required"


class Health:
    """Of one device."""

    def __init__(self) -> None:
        self._checked = Card(id="", kind="", name="")  # holds the figures of the last check
        self._check_at = 0.0
        self._pids: Collection[int] = ()
        self._reset_assumed_until = -math.inf

    def note_xid(self, number: int) -> None:
        self.expire()
        if xid(number).severity is Severity.RESET:
            self._reset_assumed_until = time.monotonic() + _RESET_ASSUMED_SECONDS

    def expire(self) -> None:
        self._check_at = 0.0

    def add_to(self, card: Card, board: Handle | None, statuses: set[int]) -> None:
        """`statuses` are those with which the driver has just refused the card's other figures."""
        now, pids = time.monotonic(), card.processes or {}
        has_lost_a_process, self._pids = any(pid not in pids for pid in self._pids), pids
        if not board:  # what it last said may no longer hold
            self._checked, self._check_at = Card(id="", kind="", name=""), 0.0
        elif now >= self._check_at or has_lost_a_process:
            self._checked = Card(id="", kind="", name="")
            _check(self._checked, board, statuses)
            # A fault that only these queries show must not seem to have passed in between.
            is_faulty = statuses & {nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED}
            self._check_at = 0.0 if is_faulty else now + _CHECK_SECONDS
        card.metrics |= self._checked.metrics
        card.reasons |= self._checked.reasons
        if board or nvml.NVML_ERROR_GPU_IS_LOST in statuses:
            card.metrics[_LOST] = int(nvml.NVML_ERROR_GPU_IS_LOST in statuses)
        is_assumed = now < self._reset_assumed_until and _RESET not in card.metrics
        if is_assumed or nvml.NVML_ERROR_RESET_REQUIRED in statuses:
            card.metrics[_RESET] = 1


def _check(card: Card, board: Handle, statuses: set[int]) -> None:
    metrics = card.metrics
    with failing_alone(card, statuses, name := "health.uncorrected_errors"):
        kind = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        metrics[name] = call("nvmlDeviceGetTotalEccErrors", board, kind, nvml.NVML_AGGREGATE_ECC)
    with failing_alone(card, statuses, "health.remap_pending", "health.remap_failed"):
        _, _, is_pending, has_failed = call("nvmlDeviceGetRemappedRows", board)
        metrics["health.remap_pending"] = int(bool(is_pending))
        metrics["health.remap_failed"] = int(bool(has_failed))
    with failing_alone(card, statuses, _RESET, _REBOOT):
        metrics |= _recovery(board)


def _recovery(board: Handle) -> Metrics:
    [field] = call("nvmlDeviceGetFieldValues", board, [_RECOVERY_FIELD])
    if field.nvmlReturn != nvml.NVML_SUCCESS:
        raise Refused(nvml.NVMLError(field.nvmlReturn))
    return {_RESET: int(field.value.uiVal in _RESETS), _REBOOT: int(field.value.uiVal in _REBOOTS)}
