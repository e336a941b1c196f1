"""The job's memory on a device was still rising steadily at the end."""

import math

from runvitals.analysis.case import Case
from runvitals.analysis.growth import GrowthEvidence, how_it_rose, is_urgent, pace, per_step
from runvitals.analysis.rule import Draft, Drafts, Rule, Scope
from runvitals.analysis.trend import Trend, find_trend
from runvitals.analysis.wording import describe_device
from runvitals.core.units import duration
from runvitals.recording.rollup import DeviceLife

RULE = Rule("gpu_memory_growth", Scope.STREAM, label="GPU memory growth")

_LEAST_BYTES, _LEAST_SHARE = 32 << 20, 0.03
# Where torch says what its tensors hold, that goes first: the growth of its cache is no leak.
_MEASURES = ("allocator.active_bytes", "memory.job_bytes")
_ADVICE = (
    "Look for tensors that each step keeps on the device, such as a loss summed with its graph "
    "(use `.item()`), or outputs gathered without `.cpu()`."
)


class DeviceGrowthEvidence(GrowthEvidence):
    devices: list[str]
    measured_by: str


def find(case: Case) -> Drafts[DeviceGrowthEvidence]:
    growing = []
    for life in case.rollup.devices.values():
        name = next((name for name in _MEASURES if name in life.traces), None)
        if name and (trend := find_trend(life.traces[name], _LEAST_BYTES, _LEAST_SHARE)):
            growing.append((_seconds_left(life, trend), name, life, trend))
    if not growing:
        return
    left, name, life, trend = min(
        growing, key=lambda each: math.inf if each[0] is None else each[0]
    )
    device, each_step = life.device, per_step(case, trend)
    label = describe_device(device.uuid, device.type, device.index)
    summary = f"The job's memory on {label} grew by {pace(trend, each_step)}"
    details = [
        how_it_rose(trend),
        f"It grew on {len(growing)} devices in all." if len(growing) > 1 else None,
        None if left is None else f"At that rate the device is full in {duration(left)}.",
    ]
    uuids = [each.device.uuid for _, _, each, _ in growing]
    seen = DeviceGrowthEvidence(trend.per_second, each_step, left, uuids, name)
    seen.device, seen.since_seconds = device.uuid, trend.start
    holders = [each for each in case.lives if each.highest.get("device_memory_bytes")]
    at_fault = holders if len(holders) == 1 else []
    yield Draft(case, is_urgent(trend, left), summary, details, _ADVICE, seen, at_fault)


def _seconds_left(life: DeviceLife, trend: Trend) -> float | None:
    free = life.traces.get("memory.free_bytes")
    at_the_end = [point.low for point in free.points if point.t <= trend.end][-1:] if free else []
    total = life.highest.get("memory.limit_bytes", life.highest.get("memory.total_bytes"))
    rooms = at_the_end + ([total - trend.level - trend.swing] if total else [])
    return max(0, min(rooms)) / trend.per_second if rooms else None
