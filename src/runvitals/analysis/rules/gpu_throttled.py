"""Heat, or its power supply, slowed a device of the job's. Meeting the power cap is normal."""

from runvitals.analysis.devices import summarise_devices
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.core.units import percent

RULE = Rule("gpu_throttled", Scope.STREAM, explains=Topic.SLOWED_BY_GPU)

_LEAST_SHARE, _LEAST_SECONDS = 0.1, 5
_CAUSES = {
    "thermal": ("heat", "Check its cooling, or move to another node."),
    "hardware": ("its board", "Check its power supply and cooling, or move to another node."),
}


class ThrottleEvidence(Evidence):
    devices: list[str]
    cause: str
    throttled_ratio: float
    peak_temperature_celsius: float | None


def find(case: Case) -> Drafts[ThrottleEvidence]:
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
    label = device.id if device.index is None else f"{device.kind}:{device.index}"
    celsius, (by, advice) = device.peak_temperature_celsius, _CAUSES[cause]
    summary = f"{label} was slowed by {by} for {percent(share)} of the time"
    details = [f"{device.name} ({device.id})" + (f" reached {celsius:.0f} C." if celsius else ".")]
    uuids = sorted({each.id for _, _, each in slowed})
    seen = ThrottleEvidence(uuids, cause, share, celsius, device=device.id)
    yield Draft(case, bool(device.used_by_job), summary, details, advice, seen)
