"""The job's memory on a device was still rising steadily at the end."""

from runvitals.analysis.growth import Growth, GrowthEvidence
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope
from runvitals.analysis.trend import Trend, find_trend
from runvitals.analysis.wording import describe_device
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
            growing.append((Growth(case, trend, _room(life, trend)), name, life.device))
    if not growing:
        return
    growth, name, device = min(growing, key=lambda each: each[0].runway)
    label = describe_device(device.uuid, device.type, device.index)
    summary = f"The job's memory on {label} grew by {growth.pace()}"
    others = f"It grew on {len(growing)} devices in all." if len(growing) > 1 else None
    details = [growth.history(), others, growth.outlook("the device is full")]
    figures = growth.trend.per_second, growth.per_step, growth.seconds_left
    seen = DeviceGrowthEvidence(*figures, [each.uuid for _, _, each in growing], name)
    seen.device, seen.since_seconds = device.uuid, growth.trend.start
    holders = [each for each in case.lives if each.highest.get("device_memory_bytes")]
    at_fault = holders if len(holders) == 1 else []
    yield Draft(case, growth.is_urgent, summary, details, _ADVICE, seen, at_fault)


def _room(life: DeviceLife, trend: Trend) -> float | None:
    free = life.traces.get("memory.free_bytes")
    at_the_end = [point.low for point in free.points if point.t <= trend.end][-1:] if free else []
    total = life.highest.get("memory.limit_bytes", life.highest.get("memory.total_bytes"))
    return min(at_the_end + ([total - trend.level - trend.swing] if total else []), default=None)
