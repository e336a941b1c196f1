"""The memory limit at which the kernel kills. A job's own may be one at which it is only slowed."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.core.codes import LimitSource
from runvitals.core.snapshot import Metrics


class KillLimit(NamedTuple):
    bytes: float | None
    headroom_bytes: float | None
    source: LimitSource | None
    origin: str | None  # in words


def kill_limit(case: Case, sample: Metrics) -> KillLimit:
    """The limit at which the kernel kills, and the room that `sample` had left under it."""
    source = case.stream.limit_source("job.memory.limit")
    limit = sample.get("job.memory.limit_bytes") or case.limit_bytes
    room = sample.get("job.memory.headroom_bytes")
    if source is not LimitSource.MEMORY_HIGH:
        return KillLimit(limit, room, source, case.rollup.sources.get("job.memory.limit"))
    ram, available = case.last("host.memory.total_bytes"), sample.get("host.memory.available_bytes")
    most = case.last("cgroup.memory.limit_bytes")
    if most is None or (ram and ram < most):
        return KillLimit(ram, available, LimitSource.HOST, "host RAM")
    # Headroom stops at 0, so past memory.high only the job's own total says how much is held.
    held = limit - room if limit and room else sample.get("job.memory.used_bytes")
    available = most if available is None else available
    room = None if held is None else max(0, min(most - held, available))
    return KillLimit(most, room, LimitSource.CGROUP, "cgroup v2 memory.max")
