"""The limits that really bind a job, and the room left under them."""

from typing import NamedTuple

from runvitals.core.codes import LimitSource, Reason
from runvitals.core.snapshot import Metrics, Origin, Skipped, known
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.grant import slurm_memory


class MemoryLimit(NamedTuple):
    limit_bytes: float
    headroom_bytes: float | None
    source: str  # in words
    code: LimitSource

    def add_to(self, sample: Sample, skipped: list[Skipped]) -> None:
        sample.metrics["job.memory.limit_bytes"] = self.limit_bytes
        sample.metrics |= known({"job.memory.headroom_bytes": self.headroom_bytes})
        sample.sources["job.memory.limit"] = Origin(self.source, 0.0, skipped, code=self.code)


def add_memory_limit(sample: Sample, sources: Sources) -> None:
    if limit := memory_limit(sources, sample.metrics, sample.metrics):
        name, failure = "cgroup.memory.limit_bytes", sources.cgroup_limit.failures.get("cgroup")
        code = failure.code if failure else Reason.MISSING
        is_known = name in sample.metrics or limit.code is LimitSource.MEMORY_HIGH
        limit.add_to(sample, [] if is_known else [Skipped("cgroup", sample.reason(name), code)])


def memory_limit(sources: Sources, host: Metrics, job: Metrics) -> MemoryLimit | None:
    granted, ram = _granted(sources, job), host_limit(host)
    if not (granted and ram):
        return granted or ram
    # A limit may be above RAM, and a busy host may have less room than the limit leaves.
    smallest = min(granted, ram, key=lambda each: each.limit_bytes)
    if smallest.headroom_bytes is None:
        return smallest
    rooms = (each.headroom_bytes for each in (granted, ram) if each.headroom_bytes is not None)
    return smallest._replace(headroom_bytes=min(rooms))


def host_limit(host: Metrics) -> MemoryLimit | None:
    if not (ram := host.get("host.memory.total_bytes")):
        return None
    room = host["host.memory.available_bytes"] + host.get("host.memory.zfs_cache_bytes", 0)
    return MemoryLimit(ram, min(room, ram), "host RAM", LimitSource.HOST)


def add_cpu_limit(sample: Sample, sources: Sources) -> None:
    limits = [
        (sample.metrics.get("cgroup.cpu.limit_cores"), "cgroup quota", LimitSource.CGROUP),
        (sample.metrics.get("host.cpu.total_cores"), "host CPUs", LimitSource.HOST),
        (sources.allowed_cpus.read(), "CPU affinity", LimitSource.AFFINITY),
    ]
    if found := [(cores, source, code) for cores, source, code in limits if cores]:
        sample.metrics["job.cpu.limit_cores"], source, code = min(found, key=lambda each: each[0])
        sample.sources["job.cpu.limit"] = Origin(source, 0.0, [], code=code)


def _granted(sources: Sources, job: Metrics) -> MemoryLimit | None:
    if cgroup := sources.cgroup_limit.read():
        return MemoryLimit(*cgroup)
    if (slurm := slurm_memory(sources.environment)) and (limit := slurm.bytes):
        own = job.get("job.memory.unreclaimable_bytes", job.get("job.memory.used_bytes"))
        # Either figure can fall short of what Slurm counts: other tasks, unmapped files.
        held = [each for each in (sources.cgroup_held.read(), own) if each is not None]
        room = max(0, limit - max(held)) if held else None
        return MemoryLimit(limit, room, slurm.variable, LimitSource.SLURM)
    return None
