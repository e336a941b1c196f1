"""Folds each device's readings: highest values, means, energy, and series of memory and health."""

from runvitals.recording.frames import Frame
from runvitals.recording.rollup import DeviceLife, Integral, Rollup
from runvitals.recording.series import add_point

_AVERAGED = ("utilisation_ratio", "power_watts", "throttled.")
_TRACED = ("allocator.active_bytes", "memory.job_bytes", "memory.free_bytes")


def add_devices(rollup: Rollup, frame: Frame) -> None:
    for key, device in frame.context.devices.items():
        rollup.devices.setdefault(key, DeviceLife(device)).device = device
    seconds = max(0, frame.t - rollup.t)  # a reading stands for the time since the sample before
    for device, metrics in frame.devices:
        life = rollup.devices.setdefault(device.id, DeviceLife(device))
        for name, value in metrics.items():
            life.highest[name] = max(value, life.highest.get(name, value))
            if name.startswith(_AVERAGED):
                integral = life.integrals.setdefault(name, Integral(0.0, 0.0))
                integral.area += value * seconds
                integral.seconds += seconds
            elif name.startswith("health.") and value != _latest(life, name):
                add_point(life.traces, name, frame.t, value)  # only its changes are kept
        for name in _TRACED:
            add_point(life.traces, name, frame.t, metrics.get(name))
        if (counter := metrics.get("energy_joules")) is not None:
            if life.energy_counter is not None:  # it falls when the driver is loaded anew
                rise = max(0, counter - life.energy_counter)
                life.energy_joules = (life.energy_joules or 0) + rise
            life.energy_counter = counter


def _latest(life: DeviceLife, name: str) -> float | None:
    return trace.points[-1].high if (trace := life.traces.get(name)) and trace.points else None
