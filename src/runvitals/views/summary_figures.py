"""The summary's lines on memory, CPU, devices, time and the request."""

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.phases import PhaseSummary
from runvitals.analysis.report import Report
from runvitals.analysis.wording import clipped, moment
from runvitals.core.text import printable
from runvitals.core.units import counted, decimal, percent, short_duration, size
from runvitals.views.device_summary import device_lines
from runvitals.views.layout import TEXT_WIDTH
from runvitals.views.limits import limit_label, no_process_seen
from runvitals.views.request import granted_lines, request_lines

_PHASES_SHOWN, _NAME_CHARACTERS = 4, 40
_LARGE_FILE_SHARE, _LARGE_FILE_BYTES = 0.25, 256 << 20


def figures(report: Report, *, is_brief: bool = False) -> dict[str, list[str]]:
    known = {}
    if (missed := report.unmeasured) and not missed.is_partial:
        return {"Memory": [f"not measured: {missed.reason}", missed.advice], "Request": []}
    if node := report.tightest_node:
        where = f", on {node.node}" * (len(report.nodes) > 1)
        known = {"Memory": _memory(node, report.peak_phase, where), "CPU": [_cpu(node) + where]}
    if missed:
        known["Missing"] = [
            f"{missed.reason}, and that work is not in these figures",
            missed.advice,
        ]
    known |= {"GPU": device_lines(report, is_brief=is_brief), "Time": _time(report)}
    return known | {"Granted": granted_lines(report), "Request": request_lines(report)}


def _memory(node: NodeSummary, phase: str | None, where: str) -> list[str]:
    peak, limit = node.peak_memory_bytes, node.memory_limit_bytes
    of_limit = limit_label(limit, node.memory_limit_source, node.memory_limit_code)
    if peak is None:
        return [no_process_seen(of_limit)]
    about = "about " * (node.peak_memory_basis == "estimate")
    share = f" of {of_limit or 'an unknown limit'}"
    flat = ", flat" * (node.memory_is_flat and node.peak_memory_basis != "high_water_mark")
    lines = [f"peak {about}{size(peak)}{share}{flat}{moment(None, phase)}{where}"]
    if node.peak_memory_basis == "high_water_mark":
        lines.append("reached between two samples, as a high-water mark shows")
    if node.peak_memory_is_uncertain:
        below, above = node.peak_margins
        lines.append(
            f"uncertain: between {size(peak - below)} and {size(peak + above)}, as what its "
            "processes share was not measured then"
        )
    if (files := node.peak_file_bytes or 0) > max(_LARGE_FILE_BYTES, peak * _LARGE_FILE_SHARE):
        lines.append(f"{size(files)} of that is mapped files, which the kernel can drop")
    if node.oom_kills:
        lines.append(f"the kernel counted {counted(node.oom_kills, 'OOM kill')} during the run")
    return lines


def _time(report: Report) -> list[str]:
    parts = []
    if rate := report.steps_per_second:
        per_second = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        parts.append(f"{per_second} steps/s" if rate >= 1 else f"{short_duration(1 / rate)} a step")
    for phase in report.phases[:_PHASES_SHOWN]:
        peak = f" (peak {size(phase.peak_memory_bytes)})" * bool(phase.peak_memory_bytes)
        share = phase_share(phase, report)
        parts.append(f"{clipped(printable(phase.name), _NAME_CHARACTERS)} {share}{peak}")
    if (more := len(report.phases) - _PHASES_SHOWN) > 0:
        parts.append(counted(more, "shorter phase"))
    lines = parts[:1]
    for part in parts[1:]:
        fits = len(lines[-1] + part) + 2 <= TEXT_WIDTH
        lines[-1:] = [f"{lines[-1]}, {part}"] if fits else [f"{lines[-1]},", part]
    return lines


def phase_share(phase: PhaseSummary, report: Report) -> str:
    """Its share of the run, or of all phases if those add up to more."""
    whole = max(report.duration_seconds or 0, sum(each.seconds for each in report.phases))
    return "about " * phase.is_estimate + percent(phase.seconds / whole if whole else None)


def _cpu(node: NodeSummary) -> str:
    if node.mean_cpu_cores is None:
        return "not measured: it takes two samples"
    mean, limit = node.mean_cpu_cores, node.cpu_limit_cores
    used = f"{decimal(mean)} of {counted(limit, 'core')}" if limit else counted(mean, "core")
    text = f"{used} on average"
    if node.peak_cpu_cores is not None:
        text += f", {decimal(node.peak_cpu_cores)} at most"
    if node.cpu_throttled_ratio:
        text += f"; throttled in {percent(node.cpu_throttled_ratio)} of quota periods"
    return text
