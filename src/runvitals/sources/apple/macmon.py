"""The lines that `macmon pipe` prints, in its old and new schemas."""

from typing import Any, NamedTuple

import msgspec

from runvitals.core.snapshot import IMPOSSIBLE, Metrics, known
from runvitals.sources.errors import Unavailable

ARGUMENTS = ("pipe", "--interval", "500")

_HOTTEST_CELSIUS, _MOST_WATTS = 150, 2000
_LEAST_RAM_BYTES = 1 << 30  # less than any Mac has, and more than its RAM in another unit


class Output(NamedTuple):
    memory: Metrics
    chip: Metrics
    gpu: Metrics


def parse(text: bytes) -> Output:
    """A line whose memory is nonsense is refused whole. Any other field fails alone."""
    try:
        line = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Unavailable("it printed something other than a JSON object") from None
    # With no sensor, a temperature or the system's power is 0.
    chip = {
        "host.chip.efficiency_utilisation_ratio": _utilisation(line, "ecpu"),
        "host.chip.performance_utilisation_ratio": _utilisation(line, "pcpu"),
        "host.chip.cpu_power_watts": _number(line, _MOST_WATTS, "cpu_power"),
        "host.chip.system_power_watts": _number(line, _MOST_WATTS, "sys_power") or None,
        "host.chip.cpu_temperature_celsius": _temperature(line, "cpu"),
    }
    return Output(_memory(line), known(chip), known(gpu_figures(line)))


def gpu_figures(line: dict[str, Any]) -> dict[str, float | None]:
    return {
        "utilisation_ratio": _utilisation(line, "gpu"),
        "scaled_utilisation_ratio": _scaled_utilisation(line, "gpu"),
        "power_watts": _number(line, _MOST_WATTS, "gpu_power"),
        "temperature_celsius": _temperature(line, "gpu"),
    }


def _memory(line: dict[str, Any]) -> Metrics:
    ram, used, swap, swapped = (
        _number(line, IMPOSSIBLE, "memory", key)
        for key in ("ram_total", "ram_usage", "swap_total", "swap_usage")
    )
    if ram is None or ram < _LEAST_RAM_BYTES:
        raise Unavailable(f"it reports {'no' if ram is None else f'{ram} bytes of'} RAM")
    if used is None or not 1 <= used < ram:
        raise Unavailable("it reports an impossible amount of RAM in use")
    metrics: Metrics = {
        "host.memory.total_bytes": int(ram),
        "host.memory.available_bytes": int(ram - used),
        "host.memory.used_bytes": int(used),
    }
    if swap is not None and swapped is not None and swapped <= swap:
        metrics |= {"host.swap.total_bytes": int(swap), "host.swap.used_bytes": int(swapped)}
    return metrics


def _utilisation(line: dict[str, Any], unit: str) -> float | None:
    active = _number(line, 1, f"{unit}_active_ratio")  # since 0.8
    return _scaled_utilisation(line, unit) if active is None else active


def _scaled_utilisation(line: dict[str, Any], unit: str) -> float | None:
    # Its name now, in 0.8.0, and before that, when it was the second of a pair.
    paths = [(f"{unit}_scaled_ratio",), (f"{unit}_usage_ratio",), (f"{unit}_usage", 1)]
    return next((ratio for path in paths if (ratio := _number(line, 1, *path)) is not None), None)


def _temperature(line: dict[str, Any], unit: str) -> float | None:
    return _number(line, _HOTTEST_CELSIUS, "temp", f"{unit}_temp_avg") or None


def _number(value: Any, most: float, *path: object) -> float | None:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return round(value, 4) if type(value) in (int, float) and 0 <= value <= most else None
