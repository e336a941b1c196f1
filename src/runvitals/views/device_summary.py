"""The summary's lines about devices."""

from collections import Counter

from runvitals.analysis.devices import DeviceSummary
from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.core.codes import NO_DEVICE
from runvitals.core.units import counted, duration, energy, percent, size
from runvitals.views.alike import SPREAD, SPREAD_BYTES, fold
from runvitals.views.labels import distinct_label
from runvitals.views.spread import some, spread_lines

_DEVICES_SHOWN = 8
_THROTTLES = {"thermal": "heat", "hardware": "the board", "power_cap": "its power cap"}
_NOTABLE_THROTTLING = 0.05


def device_lines(report: Report, *, is_brief: bool = False) -> list[str]:
    """Of devices that are alike, the fullest is shown."""
    nodes, lines = report.nodes, []
    groups = _alike_devices(report)
    for group in groups[:_DEVICES_SHOWN]:
        node, device = max(group, key=lambda each: [peak or 0 for peak in _peaks(each[1])])
        where = f" on {node.node}" if len(nodes) > 1 else ""
        alike = f", and {len(group) - 1} more like it" * (len(group) > 1)
        unseen = "" if device.used_by_job else "; no sign of whether the job used it"
        lines.append(f"{distinct_label(device, node.devices)}{where}, {device.name}{alike}{unseen}")
        facts = [*filter(None, [_memory(device), _allocator(device), _activity(device)])]
        if is_brief and not (device.allocation_retries or device.allocation_ooms):
            shown = _memory(device), _allocator(device) * (not device.peak_job_memory_bytes)
            facts = ["; ".join(filter(None, [*shown, _activity(device)]))]
        lines += [f"  {fact}" for fact in facts]
    if more := sum(map(len, groups[_DEVICES_SHOWN:])):
        lines.append(f"and {more} more")
    if others := sum(node.other_devices for node in nodes):
        lines.append(f"not seen in use by the job: {counted(others, 'visible device')}")
    reasons = (node.why_no_devices for node in nodes if node.why_no_devices)
    return lines or [f"not measured: {reason}" for reason in reasons if reason != NO_DEVICE][:1]


def device_spread(report: Report) -> list[str]:
    """The range of the devices' figures, for a job of many nodes. Empty if it has no device."""
    devices = [(node.node, device) for node in report.nodes for device in node.devices]
    if not devices:
        return []
    models = Counter(
        device.name + f" ({size(device.memory_total_bytes)})" * bool(device.memory_total_bytes)
        for _, device in devices
    )
    heading = some([f"{count} x {model}" for model, count in models.most_common()])
    if unseen := sum(not device.used_by_job for _, device in devices):
        heading += f"; no sign of whether the job used {unseen}"
    if others := sum(node.other_devices for node in report.nodes):
        heading += f"; {others} more not seen in use"
    own = [(node, device.peak_job_memory_bytes) for node, device in devices]
    everyones = [(node, device.peak_memory_bytes) for node, device in devices]
    utilised = [(node, device.mean_utilisation_ratio) for node, device in devices]
    peaks = spread_lines("peak", own, size, SPREAD_BYTES)
    peaks = peaks or spread_lines("peak of all processes", everyones, size, SPREAD_BYTES)
    troubled: dict[str, dict[str, None]] = {}
    for node, device in devices:
        for trouble in _troubles(device):
            troubled.setdefault(trouble, {})[node] = None
    troubles = [f"{trouble} on {some(list(nodes))}" for trouble, nodes in troubled.items()]
    return [heading, *peaks, *spread_lines("utilised", utilised, percent, SPREAD), *troubles]


def _troubles(device: DeviceSummary) -> tuple[str, ...]:
    signs = {
        "cache emptied to find room": device.allocation_retries,
        "allocations failed": device.allocation_ooms,
        "not always read": device.unread_seconds,
        "not measured": device.unmeasured,
    }
    slowed = {
        f"slowed by {cause}": device.throttled_ratios.get(name, 0) >= _NOTABLE_THROTTLING
        for name, cause in _THROTTLES.items()
    }
    return tuple(words for words, sign in (signs | slowed).items() if sign)


def _alike_devices(report: Report) -> list[list[tuple[NodeSummary, DeviceSummary]]]:
    """Those that a finding names come first, each by itself."""
    named = [finding.evidence.get("device") for finding in report.findings]

    def kind(device: DeviceSummary) -> object:
        known = device.name, device.used_by_job, device.unmeasured, device.id in named and device.id
        return known, _troubles(device)

    devices = ((node, device) for node in report.nodes for device in node.devices)
    return fold(
        sorted(devices, key=lambda each: each[1].id not in named),
        lambda each: kind(each[1]),
        lambda each: _peaks(each[1]),
        lambda each: (each[1].mean_utilisation_ratio, each[1].energy_joules),
    )


def _peaks(device: DeviceSummary) -> tuple[int | None, ...]:
    """The best measure of the job's use comes first. A driver may give neither of its two."""
    return device.peak_job_memory_bytes, device.peak_reserved_bytes, device.peak_memory_bytes


def _memory(device: DeviceSummary) -> str:
    job, everyone = device.peak_job_memory_bytes, device.peak_memory_bytes
    if device.unmeasured:
        return f"not measured: {device.unmeasured}"
    if device.unified:
        limit = f", up to {size(device.memory_limit_bytes)}" * bool(device.memory_limit_bytes)
        return f"peak {size(job)}; " * bool(job) + f"it shares the host's memory{limit}"
    of_total = f" of {size(device.memory_total_bytes)}" * bool(device.memory_total_bytes)
    if everyone is None:
        return f"peak {size(job)}{of_total}" if job else f"peak unknown{of_total}"
    if not job:
        return f"peak {size(everyone)}{of_total}, by all processes"
    return f"peak {size(job)}{of_total}; {size(everyone)} by all processes"


def _allocator(device: DeviceSummary) -> str:
    if device.peak_reserved_bytes is None:
        return ""
    text = f"torch's peak {size(device.peak_active_bytes)} in tensors"
    text += f", {size(device.peak_reserved_bytes)} reserved"
    if device.allocation_retries:
        text += f"; cache emptied {counted(device.allocation_retries, 'time')} to find room"
    if device.allocation_ooms:
        text += f"; {counted(device.allocation_ooms, 'allocation')} failed"
    return text


def _activity(device: DeviceSummary) -> str:
    parts = []
    if device.mean_utilisation_ratio is not None:
        parts.append(f"{percent(device.mean_utilisation_ratio)} utilised on average")
    if device.energy_joules is not None:
        about = "about " * (device.energy_basis == "power")
        qualifier = "at least " if device.unread_seconds else about
        parts.append(qualifier + energy(device.energy_joules))
    for name, cause in _THROTTLES.items():
        if (share := device.throttled_ratios.get(name, 0)) >= _NOTABLE_THROTTLING:
            parts.append(f"slowed by {cause} {percent(share)} of the time")
    gap = f"it could not be read for {duration(device.unread_seconds)}"
    return "; ".join(filter(None, [", ".join(parts), gap * bool(device.unread_seconds)]))
