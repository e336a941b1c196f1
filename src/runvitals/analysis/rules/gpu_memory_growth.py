"""The job's memory on a device was still rising steadily at the end."""

from runvitals.analysis.gpu.card import usable_bytes
from runvitals.analysis.growth import Growth, GrowthEvidence
from runvitals.analysis.memory.holder_wording import explain_growth
from runvitals.analysis.memory.holders import Attribution, attribute, walks_of
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.trend import DEVICE_MEASURES, Trend, find_device_trend
from runvitals.analysis.wording import describe_device
from runvitals.recording.diagnostics import bytes_of
from runvitals.recording.rollup import DeviceLife

RULE = Rule("gpu_memory_growth", Scope.STREAM, Topic.GPU_GROWTH, label="GPU memory growth")

_ADVICE = "Look for tensors on the device that each step adds to and nothing lets go of."


class DeviceGrowthEvidence(GrowthEvidence):
    devices: list[str]
    measured_by: str


def find(case: Case) -> Drafts[DeviceGrowthEvidence]:
    growing = []
    for life in case.rollup.devices.values():
        name = next((name for name in DEVICE_MEASURES if name in life.traces), None)
        if name and (trend := find_device_trend(life.traces[name])):
            growing.append((Growth(case, trend, _room(life, trend)), name, life.device))
    if not growing:
        return
    growth, name, device = min(growing, key=lambda each: each[0].seconds_to_limit)
    label = describe_device(device)
    summary = f"The job's memory on {label} grew by {growth.pace()}"
    others = f"It grew on {len(growing)} devices in all." if len(growing) > 1 else None
    users = [each for each in case.lives if each.highest.get("device_memory_bytes")]
    found = _attribute(case, growth.trend)
    growth.allow_for_bound(found)
    explained = explain_growth(
        case, found, [found.life] if found else users or case.lives, on_device=True
    )
    details = [growth.history(), others, *explained.details, growth.outlook("the device is full")]
    figures = growth.trend.per_second, growth.per_step, growth.seconds_left
    seen = DeviceGrowthEvidence(*figures, [each.uuid for _, _, each in growing], name)
    seen.device, seen.since_seconds = device.uuid, growth.trend.start
    seen.add(found)
    seen.final_bytes = growth.final_bytes
    at_fault = users if len(users) == 1 else []
    if found and found.is_named and len(growing) == 1 and not found.alike:
        at_fault = [found.life]
    yield Draft(
        case, growth.is_urgent, summary, details, explained.advice or _ADVICE, seen, at_fault
    )


def _attribute(case: Case, trend: Trend) -> Attribution | None:
    """What holds the growth. Each process is set against all of it, having no series of its own."""
    walked = [(life, walks_of(case, life)) for life in case.lives]
    users = [
        life
        for life, walks in walked
        if any(bytes_of(holder, True) for walk in walks for holder in walk.census.holders)
        or any(walk.device_bytes for walk in walks)
    ]
    rates = [(life, trend.per_second) for life in users]
    return attribute(case, rates, trend.start, on_device=True)


def _room(life: DeviceLife, trend: Trend) -> float | None:
    free = life.traces.get("memory.free_bytes")
    at_the_end = [point.low for point in free.points if point.t <= trend.end][-1:] if free else []
    total = usable_bytes(life)
    return min(at_the_end + ([total - trend.level - trend.swing] if total else []), default=None)
