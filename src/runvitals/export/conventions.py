"""Figures and findings in OpenTelemetry's semantic conventions, or else in their style."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from runvitals.analysis.findings import Finding
from runvitals.core.catalogue import METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.export.sinks import JobDescription

Attributes = dict[str, Any]


class Instrument(NamedTuple):
    name: str
    unit: str
    kind: Literal["gauge", "counter", "updowncounter"] = "gauge"
    attributes: Attributes = {}
    description: str = ""  # none for a conventional name, which others describe in their own words


def _usage(topic: str, state: str, more: Attributes | None = None) -> Instrument:
    attributes = {f"system.{topic}.state": state, **(more or {})}
    return Instrument(f"system.{topic}.usage", "By", "updowncounter", attributes)


def _network(direction: str) -> Instrument:
    return Instrument("system.network.io", "By", "counter", {"network.io.direction": direction})


_CONVENTIONAL = {
    "host.memory.used_bytes": _usage("memory", "used"),
    "host.memory.used_ratio": Instrument(
        "system.memory.utilization", "1", attributes={"system.memory.state": "used"}
    ),
    "host.cpu.used_ratio": Instrument("system.cpu.utilization", "1"),
    "host.swap.used_bytes": _usage("paging", "used"),
    "host.disk.used_bytes": _usage("filesystem", "used"),
    "host.disk.free_bytes": _usage("filesystem", "free"),
    "host.shm.used_bytes": _usage(
        "filesystem", "used", {"system.filesystem.mountpoint": "/dev/shm"}
    ),
    "host.network.received_bytes": _network("receive"),
    "host.network.sent_bytes": _network("transmit"),
    "gpu.memory.used_bytes": Instrument("hw.gpu.memory.usage", "By", "updowncounter"),
    "gpu.memory.used_ratio": Instrument("hw.gpu.memory.utilization", "1"),
    "gpu.utilisation_ratio": Instrument(
        "hw.gpu.utilization", "1", attributes={"hw.gpu.task": "general"}
    ),
    "gpu.power_watts": Instrument("hw.power", "W", attributes={"hw.type": "gpu"}),
    "gpu.temperature_celsius": Instrument("hw.temperature", "Cel"),
}
_UNITS = {
    "_bytes": "By", "_bytes_per_second": "By/s", "_seconds": "s", "_cores": "{cpu}", "_ratio": "1",
}  # fmt: skip
_COUNTED = {"job.processes": "{process}", "job.step": "{step}", "cgroup.memory.oom_kills": "{kill}"}
_OF_AN_EXCEPTION = {
    "type": "exception.type", "message": "exception.message", "file": "code.file.path",
    "line": "code.line.number", "function": "code.function.name",
}  # fmt: skip


@lru_cache(maxsize=4096)
def instrument(figure: str) -> tuple[Instrument, int | None]:
    """With the index of its GPU, if it is of one. A name of our own leaves the unit out too."""
    found = re.fullmatch(r"gpu\.(\d+)\.(.+)", figure)
    name, index = (f"gpu.{found[2]}", int(found[1])) if found else (figure, None)
    if name in _CONVENTIONAL:
        return _CONVENTIONAL[name], index
    suffix = next(filter(name.endswith, _UNITS), "")
    bare = name.replace("used_ratio", "utilization").removesuffix(suffix)
    own = Instrument(f"runvitals.{bare}", _UNITS.get(suffix) or _COUNTED[name])
    if metric := DEVICE_METRICS.get(found[2]) if found else METRICS.get(name):
        own = own._replace(description=metric.meaning)
    return own._replace(kind="counter") if metric and metric.kind == "counter" else own, index


def of_the_job(job: JobDescription) -> Attributes:
    header = job.header
    attributes = {
        "service.name": job.name,
        "service.instance.id": header.stream,
        "host.name": header.node,
        "process.pid": header.pid,
        "process.working_directory": header.working_folder,
        "vcs.ref.head.revision": header.commit,
        "runvitals.run.name": job.name,
        "runvitals.run.id": header.run,
        "runvitals.run.folder": job.folder,
        "runvitals.job.id": header.job,
        "runvitals.rank": header.rank,
        **{f"runvitals.label.{key}": value for key, value in header.labels.items()},
    }
    return {key: value for key, value in attributes.items() if value is not None}


def of_a_finding(finding: Finding, *, is_final: bool) -> Attributes:
    fields = ("kind", "severity", "pids", "details", "advice", "evidence")
    attributes = {f"runvitals.finding.{name}": getattr(finding, name) for name in fields}
    if finding.kind == "exception":
        known = _OF_AN_EXCEPTION.keys() & finding.evidence.keys()
        attributes |= {_OF_AN_EXCEPTION[key]: finding.evidence[key] for key in known}
    return attributes | {"runvitals.finding.final": is_final}
