"""Reads the NVIDIA devices that concern a job. Any call here can hang."""

import copy
import time
from collections import defaultdict

import pynvml as nvml

from runvitals.core.snapshot import IMPOSSIBLE, Metrics
from runvitals.sources.devices import Card, Inventory, Query
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.nvidia.boards import Gpu, find_gpus, visible_cards
from runvitals.sources.nvidia.calls import Handle, Refused, call, failing_alone
from runvitals.sources.nvidia.health import Health
from runvitals.sources.nvidia.xids import Xids

_RECOUNT_SECONDS = 60  # a board can fall off the bus, and MIG slices can be changed
_SURVEY_SECONDS = 5  # a job can name other devices than those it was started with
_NO_DRIVER = (nvml.NVML_ERROR_DRIVER_NOT_LOADED, nvml.NVML_ERROR_LIBRARY_NOT_FOUND)
_THROTTLE_BITS = {  # being idle (0x1) is none of these
    "throttled.power_cap": 0x4,
    "throttled.thermal": 0x20 | 0x40,
    "throttled.hardware": 0x8 | 0x80,
    "throttled.setting": 0x2 | 0x10 | 0x100,
}
_POWER = {  # the function, which answers in thousandths, and the decimals that we keep
    "power_watts": ("nvmlDeviceGetPowerUsage", 1),
    "power_limit_watts": ("nvmlDeviceGetEnforcedPowerLimit", 3),
    "energy_joules": ("nvmlDeviceGetTotalEnergyConsumption", 3),
}


class Nvml:
    """For one process. It stops NVML only when told to, since starting it can hang."""

    def __init__(self) -> None:
        self._is_started = False
        self._gpus: list[Gpu] = []
        self._notes: list[str] = []
        self._recount_at = self._survey_at = 0.0
        self._xids = Xids()
        self._health: defaultdict[str, Health] = defaultdict(Health)

    def read(self, query: Query) -> Inventory:
        """Figures of the devices that the job sees or uses, and now and then who uses the rest."""
        try:
            return self._read(query)
        except Refused as error:
            self._is_started = self._is_started and error.status != nvml.NVML_ERROR_UNINITIALIZED
            self._recount_at = 0.0
            if error.status in _NO_DRIVER:
                raise Absent("NVIDIA's driver is not loaded") from None
            raise

    def stop(self) -> None:
        """Until the next reading."""
        self._xids.close()
        self._is_started, self._recount_at = False, 0.0
        for health in self._health.values():
            health.expire()
        call("nvmlShutdown")

    def _read(self, query: Query) -> Inventory:
        if not self._is_started:
            self._xids.close()
            call("nvmlInit")
            self._is_started = True
        for device, number in self._xids.take().items():
            self._health[device].note_xid(number)
        now = time.monotonic()
        if now >= self._recount_at:
            self._gpus, self._notes = find_gpus(self._gpus)
            self._xids.watch(self._gpus)
            self._recount_at = now + _RECOUNT_SECONDS
        if is_survey := now >= self._survey_at:
            self._survey_at = now + _SURVEY_SECONDS

        visible, notes = visible_cards(self._gpus, query.environment, query.cuda_order)
        cards = [copy.copy(gpu.card) for gpu in self._gpus]
        indices = {card.id: index for index, card in enumerate(visible)}
        for card, gpu in zip(cards, self._gpus, strict=True):
            card.index, card.metrics, card.reasons = indices.get(card.id), {}, dict(card.reasons)
            is_wanted = card.index is not None or card.id in query.used
            if gpu.handle and (is_wanted or is_survey):
                _add_processes(card, gpu.handle)
            if is_wanted:
                self._add_all(card, gpu, is_last=query.is_last)
        return Inventory(cards, self._notes + notes)

    def _add_all(self, card: Card, gpu: Gpu, *, is_last: bool) -> None:
        statuses, health = {gpu.status}, self._health[card.id]
        if gpu.handle:
            _add_figures(card, gpu.handle, gpu.parent, statuses)
        if is_last:
            health.expire()
        health.add_to(card, gpu.board_handle, statuses)
        card.metrics |= self._xids.figures(card.id)
        card.reasons |= self._xids.reasons(card.id)


def _add_figures(card: Card, handle: Handle, parent: Handle | None, statuses: set[int]) -> None:
    """A MIG slice has its board's temperature and throttling, but not its power figures."""
    metrics, board = card.metrics, handle if parent is None else parent
    with failing_alone(card, statuses, "memory"):
        metrics |= _memory(handle)
    with failing_alone(card, statuses, "utilisation_ratio", "memory.utilisation_ratio"):
        rates = call("nvmlDeviceGetUtilizationRates", handle)
        metrics["utilisation_ratio"] = rates.gpu / 100
        metrics["memory.utilisation_ratio"] = rates.memory / 100
    with failing_alone(card, statuses, "temperature_celsius"):
        new, old = "nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature"
        metrics["temperature_celsius"] = call(new, board, nvml.NVML_TEMPERATURE_GPU, older=old)
    with failing_alone(card, statuses, "throttled"):
        older = "nvmlDeviceGetCurrentClocksThrottleReasons"
        reasons = call("nvmlDeviceGetCurrentClocksEventReasons", board, older=older)
        metrics |= {name: int(bool(reasons & bits)) for name, bits in _THROTTLE_BITS.items()}
    for name, (function, digits) in _POWER.items():
        with failing_alone(card, statuses, name):
            if parent is not None:
                raise Unavailable("a MIG slice has no power figures of its own")
            metrics[name] = round(call(function, handle) / 1000, digits)


def _add_processes(card: Card, handle: Handle) -> None:
    function = "nvmlDeviceGetComputeRunningProcesses"
    try:
        listed = call(f"{function}_v3", handle, older=f"{function}_v2")
    except Refused as error:
        card.reasons["memory.job_bytes"] = str(error)
    else:  # in a container, some drivers say 0 for every process
        card.processes = {each.pid: each.usedGpuMemory or None for each in listed if each.pid}


def _memory(handle: Handle) -> Metrics:
    try:
        memory = call("nvmlDeviceGetMemoryInfo", handle, nvml.nvmlMemory_v2)
    except (Refused, AttributeError):  # the older query counts the driver's own reserve as used
        memory = call("nvmlDeviceGetMemoryInfo", handle)
    total, used, free = memory.total, memory.used, memory.free
    if not 0 < total < IMPOSSIBLE:
        raise Unavailable(f"NVML reports {total} bytes in all")
    if max(used, free) > total:
        raise Unavailable("NVML reports more memory used or free than there is")
    return {"memory.total_bytes": total, "memory.used_bytes": used, "memory.free_bytes": free}
