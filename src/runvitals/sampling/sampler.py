"""Reads every source once, and puts the answers together."""

import time
from collections.abc import Sequence

from runvitals.core.snapshot import Origin, Skipped
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import MEMORY_METRICS, JobMemory
from runvitals.sampling.limits import cpu_limit, memory_limit
from runvitals.sampling.roles import Roles
from runvitals.sampling.sample import Sample
from runvitals.sampling.slow import SlowSources
from runvitals.sampling.sources import Sources
from runvitals.sources.allocators import Report
from runvitals.sources.processes import Reading

_OF_THE_PROCESSES = (
    *MEMORY_METRICS,
    "job.io.moved_bytes",
    "job.cpu.used_seconds",
    "job.processes",
)


class Sampler:
    def __init__(
        self, sources: Sources, slow: SlowSources, memory: JobMemory | None, cpu: JobCpu
    ) -> None:
        """Without `memory` there is no job: only the machine, limits and headroom are read."""
        self._sources = sources
        self._slow = slow
        self._groups = [*sources.groups, *slow.groups(sources.memory)]
        self._memory = memory
        self._cpu = cpu
        self.roles = Roles(sources)

    def sample(self, reaped_cpu_seconds: float = 0.0, reports: Sequence[Report] = ()) -> Sample:
        self._slow.ask(self._sources)
        measurement = self._memory.measure() if self._memory else None
        sample = Sample(time.monotonic(), {}, [], {}, {}, [])
        for chain in self._groups:
            sample.metrics.update(chain.read() or {})
            sample.sources[chain.topic] = self._sources.origin(chain)
            if failure := chain.failure():
                sample.reasons[chain.topic] = failure

        reason = "no job was named"
        if self._memory:
            sample.sources["processes"] = self._sources.processes.origin()
            reason = self._sources.processes.failure() or "no process of the job could be read"
        sample.reasons.update(dict.fromkeys(_OF_THE_PROCESSES, reason))
        if self._memory and measurement:
            sample.metrics.update(measurement.metrics)
            self._add_processes(sample, measurement.processes, reaped_cpu_seconds)
            if measurement.metrics:
                reason = "this source does not tell shared memory from mapped files"
                sample.reasons["job.memory.unreclaimable_bytes"] = reason
                sample.reasons["job.memory.anonymous_bytes"] = reason
                sample.reasons["job.io.moved_bytes"] = "this source does not report it"
                age = round(self._memory.pss_age_seconds or 0, 1)
                sample.sources["job.memory.used"] = Origin(measurement.basis, age, [])
        self._add_limits(sample)
        self._slow.devices.add_to(sample, reports)
        return sample

    def _add_processes(self, sample: Sample, processes: list[Reading], reaped: float) -> None:
        if (seconds := self._cpu.update(processes, reaped)) is not None:
            sample.metrics["job.cpu.used_seconds"] = seconds
        self.roles.assign(processes)
        sample.processes.extend(process for process in processes if not process.ended)
        if sample.processes:
            sample.metrics["job.processes"] = len(sample.processes)
        if moved := [each.moved_bytes for each in processes if each.moved_bytes is not None]:
            sample.metrics["job.io.moved_bytes"] = sum(moved)

    def _add_limits(self, sample: Sample) -> None:
        metrics = sample.metrics
        if memory := memory_limit(self._sources, metrics, metrics):
            metrics["job.memory.limit_bytes"] = memory.limit_bytes
            if memory.headroom_bytes is not None:
                metrics["job.memory.headroom_bytes"] = memory.headroom_bytes
            name = "cgroup.memory.limit_bytes"
            skipped = [] if name in metrics else [Skipped("cgroup", sample.reason(name))]
            sample.sources["job.memory.limit"] = Origin(memory.origin, 0.0, skipped)
        if cpu := cpu_limit(self._sources, metrics):
            metrics["job.cpu.limit_cores"] = cpu[0]
            sample.sources["job.cpu.limit"] = Origin(cpu[1], 0.0, [])
