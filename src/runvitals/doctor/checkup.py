"""What `doctor` says of a snapshot: its sources, its limits, and what may trouble a job."""

from collections.abc import Mapping

import msgspec

from runvitals.core.codes import Reason, Remedies
from runvitals.core.snapshot import Device, Skipped, Snapshot
from runvitals.doctor.hazards import Hazard, find_hazards
from runvitals.doctor.remedies import remedy
from runvitals.doctor.ways_in import Trial, WayIn, describe_ways_in

# Each limit, and the key of `sources` that tells where it came from.
_LIMITS = {
    "job.memory.limit_bytes": "job.memory.limit",
    "cgroup.memory.high_bytes": "cgroup.memory",
    "cgroup.memory.swap_limit_bytes": "cgroup.memory",
    "job.cpu.limit_cores": "job.cpu.limit",
    "job.threads.limit_tasks": "job.threads.limit",
    "host.shm.total_bytes": "host.shm",
}


class SkippedSource(Skipped):
    fix: str | None = None


class TopicCheck(msgspec.Struct):
    topic: str
    source: str | None
    skipped: list[SkippedSource]
    notes: list[str]


class Limit(msgspec.Struct, omit_defaults=True):
    name: str
    value: float | None = None
    source: str | None = None
    reason: str | None = None  # why it is unknown, or why no tighter one was found
    code: str | None = None  # of its source


class Checkup(msgspec.Struct):
    format: int
    node: str
    readings: list[TopicCheck]
    limits: list[Limit]
    devices: list[Device]
    warnings: list[Hazard]
    ways_in: list[WayIn]


def build_checkup(
    snapshot: Snapshot, remedies_of_makers: Mapping[str, Remedies], trial: Trial | None
) -> Checkup:
    readings = []
    for topic, origin in sorted(snapshot.sources.items()):
        if not topic.endswith(".limit"):
            skipped = [
                SkippedSource(s.source, s.reason, s.code, remedy(topic, s, remedies_of_makers))
                for s in origin.skipped
            ]
            readings.append(TopicCheck(topic, origin.source, skipped, origin.notes))
    if snapshot.processes and "job.memory.used" not in snapshot.sources:
        reason = snapshot.missing["job.memory.used_bytes"]
        refused = SkippedSource("pss", reason, Reason.DENIED, "run as the job's user, or as root")
        readings.append(TopicCheck("job.memory.used", None, [refused], []))
    limits, hazards = _limits(snapshot), find_hazards(snapshot)
    ways_in = describe_ways_in(trial) if trial else []
    return Checkup(1, snapshot.node, readings, limits, snapshot.devices, hazards, ways_in)


def _limits(snapshot: Snapshot) -> list[Limit]:
    limits = []
    for name, topic in _LIMITS.items():
        if (value := snapshot.metrics.get(name)) is not None:
            origin = snapshot.sources[topic]
            reasons = (each.reason for each in origin.skipped)
            limits.append(Limit(name, value, origin.source, next(reasons, None), origin.code))
        elif not name.startswith("cgroup."):  # those are seldom set
            limits.append(Limit(name, reason=snapshot.missing[name]))
    if snapshot.processes and (most := snapshot.processes[0].open_files_limit):
        limits.append(Limit("open_files_limit", most, "ulimit -n"))
    return limits
