"""The figures of a job's devices on one node."""

import msgspec

from runvitals.recording.rollup import DeviceLife
from runvitals.recording.stream import Stream

_NOTABLE_GAP_SECONDS, _NOTABLE_GAP_SHARE = 3, 0.05


class DeviceSummary(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    kind: str
    index: int | None = None
    name: str
    unified: bool
    used_by_job: bool | None = None
    memory_total_bytes: int | None = None
    memory_limit_bytes: int | None = None
    peak_memory_bytes: int | None = None  # of all processes
    peak_job_memory_bytes: int | None = None
    peak_active_bytes: int | None = None
    peak_reserved_bytes: int | None = None
    allocation_retries: int | None = None
    allocation_ooms: int | None = None
    mean_utilisation_ratio: float | None = None
    energy_joules: float | None = None
    energy_basis: str | None = None
    peak_temperature_celsius: float | None = None
    throttled_ratios: dict[str, float] = {}
    unread_seconds: float | None = None  # time without readings, if there was much of it
    unmeasured: str | None = None  # why, if it has no figures at all


def summarise_devices(streams: list[Stream]) -> tuple[list[DeviceSummary], int]:
    """The devices that the job was seen on, and how many others it could see.

    If it was seen on none, every device that it may have used counts as its own.
    """
    seconds = max(stream.rollup.t for stream in streams)
    seen = [_summarise(lives, seconds) for lives in lives_by_device(streams)]
    own = [each for each in seen if each.used_by_job]
    own = own or [each for each in seen if each.used_by_job is None]
    return own, len(seen) - len(own)


def lives_by_device(streams: list[Stream]) -> list[list[DeviceLife]]:
    """For each device, what each stream that saw it has of it."""
    by_id: dict[str, list[DeviceLife]] = {}
    for stream in streams:
        for life in stream.rollup.devices.values():
            by_id.setdefault(life.device.uuid, []).append(life)
    return list(by_id.values())


def _summarise(lives: list[DeviceLife], seconds: float) -> DeviceSummary:
    """One device from all streams. The job's shares add up, and the device's own figures do not."""
    longest = max(lives, key=lambda life: sum(each.seconds for each in life.integrals.values()))
    device = longest.device

    def peaks(name: str) -> list[int]:
        return [int(life.highest[name]) for life in lives if name in life.highest]

    def highest(name: str) -> int | None:
        return max(peaks(name), default=None)

    def summed(name: str) -> int | None:
        return sum(peaks(name)) if peaks(name) else None

    verdicts = {life.device.used_by_job for life in lives}
    has_figures = any(not name.startswith("health.") for name in longest.highest)
    summary = DeviceSummary(
        id=device.uuid,
        kind=device.type,
        index=device.index,
        name=device.name,
        unified=device.unified,
        used_by_job=True in verdicts or (None if None in verdicts else False),
        memory_total_bytes=highest("memory.total_bytes"),
        memory_limit_bytes=highest("memory.limit_bytes"),
        peak_memory_bytes=None if device.unified else highest("memory.used_bytes"),
        peak_job_memory_bytes=summed("memory.job_bytes"),
        peak_active_bytes=summed("allocator.peak_active_bytes"),
        peak_reserved_bytes=summed("allocator.peak_reserved_bytes"),
        allocation_retries=summed("allocator.retries"),
        allocation_ooms=summed("allocator.ooms"),
        mean_utilisation_ratio=_mean(longest, "utilisation_ratio"),
        peak_temperature_celsius=longest.highest.get("temperature_celsius"),
        throttled_ratios={
            name.removeprefix("throttled."): share
            for name in longest.integrals
            if name.startswith("throttled.") and (share := _mean(longest, name))
        },
        unmeasured=None if has_figures else device.missing.get("memory.used_bytes"),
    )
    own, whole = summary.peak_job_memory_bytes, summary.peak_memory_bytes
    if len(lives) > 1 and own and whole:
        summary.peak_job_memory_bytes = min(own, whole)
    unread = seconds - max((each.seconds for each in longest.integrals.values()), default=seconds)
    if unread > max(_NOTABLE_GAP_SECONDS, seconds * _NOTABLE_GAP_SHARE):
        summary.unread_seconds = round(unread, 1)
    if longest.energy_joules is not None:
        summary.energy_joules, summary.energy_basis = round(longest.energy_joules, 1), "counter"
    elif power := longest.integrals.get("power_watts"):
        summary.energy_joules, summary.energy_basis = round(power.area, 1), "power"
    return summary


def _mean(life: DeviceLife, name: str) -> float | None:
    integral = life.integrals.get(name)
    return round(integral.area / integral.seconds, 4) if integral and integral.seconds else None
