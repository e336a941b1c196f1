"""The job's memory on a device was still rising steadily at the end."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.growth import how_it_rose, is_urgent, pace, per_step
from runvitals.analysis.trend import Trend, find_trend
from runvitals.analysis.wording import describe_device
from runvitals.core.units import duration
from runvitals.recording.rollup import DeviceLife

_LEAST_BYTES, _LEAST_SHARE = 32 << 20, 0.03


def find(case: Case) -> Iterator[Finding]:
    growing = []
    for life in case.rollup.devices.values():
        # Where torch says what its tensors hold, the growth of its cache is no leak.
        name = next(
            (n for n in ("allocator.active_bytes", "memory.job_bytes") if n in life.traces), ""
        )
        if name and (trend := find_trend(life.traces[name], _LEAST_BYTES, _LEAST_SHARE)):
            growing.append((_seconds_left(life, trend), name, life, trend))
    if not growing:
        return
    left, name, life, trend = min(
        growing, key=lambda each: float("inf") if each[0] is None else each[0]
    )
    device, each_step = life.device, per_step(case, trend)
    holders = [each for each in case.lives if each.highest.get("device_memory_bytes")]
    label = describe_device(device.uuid, device.type, device.index)
    yield case.finding(
        "gpu_memory_growth",
        is_urgent(trend, left),
        f"The job's memory on {label} grew by {pace(trend, each_step)}",
        [
            how_it_rose(trend),
            f"It grew on {len(growing)} devices in all." if len(growing) > 1 else None,
            None if left is None else f"At that rate the device is full in {duration(left)}.",
        ],
        "Look for tensors that each step keeps on the device, such as a loss summed with its graph "
        "(use `.item()`), or outputs gathered without `.cpu()`.",
        pids_of(holders) if len(holders) == 1 else [],
        device=device.uuid,
        devices=[each.device.uuid for _, _, each, _ in growing],
        measured_by=name,
        bytes_per_second=trend.per_second,
        bytes_per_step=each_step,
        seconds_left=left,
        since_seconds=trend.start,
    )


def _seconds_left(life: DeviceLife, trend: Trend) -> float | None:
    free = life.traces.get("memory.free_bytes")
    at_the_end = [point.low for point in free.points if point.t <= trend.end][-1:] if free else []
    total = life.highest.get("memory.limit_bytes", life.highest.get("memory.total_bytes"))
    rooms = at_the_end + ([total - trend.level - trend.swing] if total else [])
    return max(0, min(rooms)) / trend.per_second if rooms else None
