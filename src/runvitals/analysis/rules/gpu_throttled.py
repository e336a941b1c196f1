"""Heat, or its power supply, slowed a device of the job's. Meeting the power cap is normal."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding
from runvitals.analysis.devices import summarise_devices
from runvitals.analysis.wording import describe_device
from runvitals.core.units import percent

_LEAST_SHARE, _LEAST_SECONDS = 0.1, 5
_CAUSES = {
    "thermal": ("heat", "Check its cooling, or move to another node."),
    "hardware": ("its board", "Check its power supply and cooling, or move to another node."),
}


def find(case: Case) -> Iterator[Finding]:
    slowed = [
        (share, cause, device)
        for device in summarise_devices([case.stream])[0]
        for cause in _CAUSES
        if (share := device.throttled_ratios.get(cause, 0)) >= _LEAST_SHARE
        and share * (case.rollup.t - (device.unread_seconds or 0)) >= _LEAST_SECONDS
    ]
    if not slowed:
        return
    share, cause, device = max(slowed, key=lambda each: each[0])
    label = describe_device(device.id, device.kind, device.index)
    celsius = device.peak_temperature_celsius
    yield case.finding(
        "gpu_throttled",
        bool(device.used_by_job),
        f"{label} was slowed by {_CAUSES[cause][0]} for {percent(share)} of the time",
        [f"{device.name} ({device.id})" + (f" reached {celsius:.0f} C." if celsius else ".")],
        _CAUSES[cause][1],
        device=device.id,
        devices=sorted({each.id for _, _, each in slowed}),
        cause=cause,
        throttled_ratio=share,
        peak_temperature_celsius=celsius,
    )
