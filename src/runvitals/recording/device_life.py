"""Folds a device's readings into what a summary needs."""

from runvitals.core.snapshot import Metrics
from runvitals.recording.rollup import DeviceLife, Integral

_AVERAGED = ("utilisation_ratio", "power_watts", "throttled.")


def add_reading(life: DeviceLife, metrics: Metrics, seconds: float) -> None:
    """`seconds` is the time that the reading stands for: since the sample before it."""
    for name, value in metrics.items():
        life.highest[name] = max(value, life.highest.get(name, value))
        if name.startswith(_AVERAGED):
            integral = life.integrals.setdefault(name, Integral(0.0, 0.0))
            integral.area += value * seconds
            integral.seconds += seconds
    if (counter := metrics.get("energy_joules")) is not None:
        if life.energy_counter is not None:  # it falls when the driver is loaded anew
            life.energy_joules = (life.energy_joules or 0) + max(0, counter - life.energy_counter)
        life.energy_counter = counter
