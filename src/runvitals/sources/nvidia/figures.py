"""One NVIDIA device's figures. Each query fails alone."""

from collections.abc import Callable
from typing import Any

import pynvml as nvml

from runvitals.core.snapshot import IMPOSSIBLE, Metrics
from runvitals.sources.devices import Card
from runvitals.sources.errors import Unavailable
from runvitals.sources.nvidia.calls import Refused, call

Handle = Any

_THROTTLE_BITS = {  # being idle (0x1) is none of these
    "throttled.power_cap": 0x4,
    "throttled.thermal": 0x20 | 0x40,
    "throttled.hardware": 0x8 | 0x80,
    "throttled.setting": 0x2 | 0x10 | 0x100,
}


def add_figures(card: Card, handle: Handle, parent: Handle | None) -> None:
    """A slice shares its parent's heat, but its parent's power is not the slice's own."""
    whole = handle if parent is None else parent
    queries: list[tuple[list[str], Callable[[Handle], Metrics], Handle]] = [
        (["memory"], _memory, handle),
        (["utilisation_ratio", "memory.utilisation_ratio"], _utilisation, handle),
        (["temperature_celsius"], _temperature, whole),
        (["throttled"], _throttling, whole),
    ]
    of_power = {"power_watts": _power, "power_limit_watts": _power_limit, "energy_joules": _energy}
    if parent is None:
        queries += [([name], query, handle) for name, query in of_power.items()]
    else:
        card.reasons |= dict.fromkeys(of_power, "a MIG slice has no power figures of its own")
    for names, query, subject in queries:
        try:
            card.metrics |= query(subject)
        except Unavailable as error:
            if isinstance(error, Refused) and error.status == nvml.NVML_ERROR_UNINITIALIZED:
                raise
            card.reasons |= dict.fromkeys(names, str(error))


def add_processes(card: Card, handle: Handle) -> None:
    try:
        listed = call(
            lambda: nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle),
            lambda: nvml.nvmlDeviceGetComputeRunningProcesses_v2(handle),
        )
    except Unavailable as error:
        card.reasons["memory.job_bytes"] = str(error)
    else:  # in a container, some drivers say 0 for every process
        card.processes = {each.pid: each.usedGpuMemory or None for each in listed if each.pid}


def _memory(handle: Handle) -> Metrics:
    # The older query counts the driver's own reserve as used.
    memory = call(
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2),
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle),
    )
    if not 0 < memory.total < IMPOSSIBLE:
        raise Unavailable(f"NVML reports {memory.total} bytes in all")
    if max(memory.used, memory.free) > memory.total:
        raise Unavailable("NVML reports more memory used or free than there is")
    return {
        "memory.total_bytes": memory.total,
        "memory.used_bytes": memory.used,
        "memory.free_bytes": memory.free,
    }


def _utilisation(handle: Handle) -> Metrics:
    rates = call(lambda: nvml.nvmlDeviceGetUtilizationRates(handle))
    return {"utilisation_ratio": rates.gpu / 100, "memory.utilisation_ratio": rates.memory / 100}


def _power(handle: Handle) -> Metrics:
    return {"power_watts": round(call(lambda: nvml.nvmlDeviceGetPowerUsage(handle)) / 1000, 1)}


def _power_limit(handle: Handle) -> Metrics:
    return {"power_limit_watts": call(lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(handle)) / 1000}


def _energy(handle: Handle) -> Metrics:
    return {"energy_joules": call(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(handle)) / 1000}


def _temperature(handle: Handle) -> Metrics:
    celsius = call(
        lambda: nvml.nvmlDeviceGetTemperatureV(handle, nvml.NVML_TEMPERATURE_GPU),
        lambda: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU),
    )
    return {"temperature_celsius": celsius}


def _throttling(handle: Handle) -> Metrics:
    reasons = call(
        lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
        lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
    )
    return {name: int(bool(reasons & bits)) for name, bits in _THROTTLE_BITS.items()}
