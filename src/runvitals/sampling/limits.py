"""The limits that really bind a job, and the room left under them."""

from typing import NamedTuple

from runvitals.core.snapshot import HOST_RAM, Metrics
from runvitals.sampling.sources import Sources
from runvitals.sources.launcher import slurm_memory_limit


class MemoryLimit(NamedTuple):
    limit_bytes: float
    headroom_bytes: float | None
    origin: str


def memory_limit(sources: Sources, host: Metrics, job: Metrics) -> MemoryLimit | None:
    limits = []
    job_bytes = job.get("job.memory.unreclaimable_bytes", job.get("job.memory.used_bytes"))
    if granted := _granted(sources, job_bytes):
        limits.append(granted)
    if ram := host_limit(host):
        limits.append(ram)
    if len(limits) < 2:
        return limits[0] if limits else None
    # A limit may be above RAM, and a busy host may have less room than the limit leaves.
    smallest = min(limits, key=lambda each: each.limit_bytes)
    rooms = [each.headroom_bytes for each in limits if each.headroom_bytes is not None]
    known = smallest.headroom_bytes is not None
    return MemoryLimit(smallest.limit_bytes, min(rooms) if known else None, smallest.origin)


def host_limit(host: Metrics) -> MemoryLimit | None:
    if not (ram := host.get("host.memory.total_bytes")):
        return None
    room = host["host.memory.available_bytes"] + host.get("host.memory.zfs_cache_bytes", 0)
    return MemoryLimit(ram, min(room, ram), HOST_RAM)


def cpu_limit(sources: Sources, metrics: Metrics) -> tuple[float, str] | None:
    """Usable cores, and what sets them."""
    limits = [
        (metrics.get("cgroup.cpu.limit_cores"), "cgroup quota"),
        (metrics.get("host.cpu.total_cores"), "host CPUs"),
        (sources.allowed_cpus.read(), "CPU affinity"),
    ]
    known = [(cores, origin) for cores, origin in limits if cores]
    return min(known, key=lambda pair: pair[0], default=None)


def _granted(sources: Sources, job_bytes: float | None) -> MemoryLimit | None:
    if cgroup := sources.cgroup_limit.read():
        return MemoryLimit(*cgroup)
    if slurm := slurm_memory_limit(sources.environment):
        limit, variable = slurm
        # Either figure can fall short of what Slurm counts: other tasks, unmapped files.
        held = [each for each in (sources.cgroup_held.read(), job_bytes) if each is not None]
        return MemoryLimit(limit, max(0, limit - max(held)) if held else None, variable)
    return None
