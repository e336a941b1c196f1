"""What a comparison calls its figures, and how it writes their changes."""

from runvitals.analysis.comparison.figures import IN_COMMON
from runvitals.analysis.comparison.noise import Change
from runvitals.core.units import by_unit, energy, short_duration

_LABELS = {
    "duration_seconds": "duration",
    "step_seconds": "time per step",
    "peak_memory_bytes": "peak memory",
    "peak_unreclaimable_bytes": "peak memory without mapped files",
    "cpu_seconds": "CPU time",
    "step_cpu_seconds": "CPU time per step",
    "mean_cpu_cores": "cores in use",
    "peak_gpu_memory_bytes": "peak GPU memory",
    "peak_gpu_reserved_bytes": "peak GPU memory reserved by torch",
    "peak_gpu_active_bytes": "peak GPU memory in tensors",
    "peak_gpu_used_bytes": "peak GPU memory of all processes",
    "mean_gpu_utilisation_ratio": "GPU utilisation",
    "gpu_energy_joules": "GPU energy",
    "phase_seconds": "time",
    "phase_peak_memory_bytes": "peak memory",
}


def label(change: Change) -> str:
    text = _LABELS[change.figure.removeprefix(IN_COMMON)]
    text += " over the steps in common" * change.figure.startswith(IN_COMMON)
    text += f" in phase {change.phase}" * (change.phase is not None)
    return "estimated " * change.is_estimate + text


def amount(change: Change, value: float | None) -> str:
    if value is None:
        return "unknown" if change.phase is None else "not seen"
    if change.figure.endswith("_joules"):
        return energy(value)
    if change.figure.endswith("_seconds"):
        return short_duration(value)
    return by_unit(change.figure, value)


def both(change: Change) -> str:
    return f"{amount(change, change.before)} -> {amount(change, change.after)}"


def relative(change: Change) -> str:
    """Such as "+12%". Small ones get a decimal, so that 10.4% is not said to be over 10%."""
    if (ratio := change.change_ratio) is None:
        return ""
    return f"{ratio:+.{int(abs(ratio) < 0.2)}%}" if abs(ratio) >= 0.0005 else "0%"


def noise(change: Change) -> str:
    if change.noise is None:
        return "too short to tell"
    if change.before and change.noise < change.before:
        return f"{change.noise / change.before:.0%}"
    return amount(change, change.noise)
