"""The summary's lines on what to request, and on what was granted."""

from runvitals.analysis.granted import Granted
from runvitals.analysis.report import Report
from runvitals.analysis.request import Request
from runvitals.core.grant import SCHEDULERS, Platform
from runvitals.core.units import counted, size


def request_lines(report: Report) -> list[str]:
    own, whole = request_text(report.request, report), request_text(report.job_request, report)
    if not report.runs:
        return own
    return [f"this run: {text}" for text in own] + [f"all runs: {t}" for t in whole[:1]] + whole[1:]


def request_text(request: Request | None, report: Report) -> list[str]:
    """Its figures, and then the line to paste. `report` is of any run that it covers."""
    if request is None:
        return []
    has_time = bool(report.granted and report.granted.platform == Platform.SLURM)
    figures = [
        (request.memory_bytes and _memory(request.memory_bytes), request.memory_is_a_floor),
        (request.cores and counted(request.cores, "core"), request.cores_are_a_floor),
    ]
    known = [(text, is_a_floor) for text, is_a_floor in figures if text]
    is_all_floors = has_time and request.time_is_a_floor and all(floor for _, floor in known)
    parts = ["at least " * (is_a_floor and not is_all_floors) + text for text, is_a_floor in known]
    text = " and ".join(parts) + " for each node" * (len(report.nodes) > 1)
    if request.time_seconds and has_time:  # only Slurm asks for a time
        qualifier = "at least " * (request.time_is_a_floor and not is_all_floors)
        text += f", for {qualifier}{_time(request.time_seconds)}"
    return ["at least " * is_all_floors + text, *filter(None, [request.line])]


def granted_lines(report: Report) -> list[str]:
    """What a scheduler granted. Elsewhere there are only limits, which other lines show."""
    granted = report.granted
    if granted is None or granted.platform not in SCHEDULERS:
        return []
    tasks = f" for {granted.tasks} tasks" * ((granted.tasks or 1) > 1)
    figures = [
        granted.memory_bytes and _memory(granted.memory_bytes),
        granted.cores and counted(granted.cores, "core") + tasks,
        granted.gpus and counted(granted.gpus, "GPU") + _use_of_gpus(granted),
    ]
    parts = [each for each in figures if each]
    text = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    if text and len(report.nodes) > 1 and report.tightest_node:
        text += f" on {report.tightest_node.node}"
    if granted.time_seconds:
        text += ", for " * bool(text) + _time(granted.time_seconds)
    return [text] if text else []


def _use_of_gpus(granted: Granted) -> str:
    used, idle = granted.used_gpus or 0, granted.idle_gpus or 0
    counts = {"used": used, "idle": idle, "unknown": (granted.gpus or 0) - used - idle}
    known = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    return f" ({known})" if used or idle else ""


def _memory(count: int) -> str:
    return f"{size(count)} of memory"


def _time(seconds: float) -> str:
    """Schedulers count in whole minutes."""
    hours, minutes = divmod(max(1, round(seconds / 60)), 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
