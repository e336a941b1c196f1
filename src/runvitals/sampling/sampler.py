"""`open_sampler(profile)`, and the sampler that reads every source once for each sample."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from runvitals.core.codes import Reason
from runvitals.core.rates import Rates
from runvitals.core.snapshot import Metrics, Origin, Skipped
from runvitals.sampling.budget import Budget
from runvitals.sampling.chain import Chain
from runvitals.sampling.glances import Glances, Watcher
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import MEMORY_METRICS, JobMemory, Measurement
from runvitals.sampling.limits import add_cpu_limit, memory_limit
from runvitals.sampling.peaks import Peaks
from runvitals.sampling.poller import ONE_OFF, Pace
from runvitals.sampling.roles import Roles
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.allocators import Report
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.syscalls import holding_gil
from runvitals.sources.processes import Job

if TYPE_CHECKING:
    from runvitals.sampling.slow import SlowSources

_SHARE_OF_DESCRIPTORS = 1 / 2
_KINDS_OF_MEMORY = ("job.memory.unreclaimable_bytes", "job.memory.anonymous_bytes")
_OF_THE_PROCESSES = (*MEMORY_METRICS, "job.io.moved_bytes", "job.cpu.used_seconds", "job.processes")


class Profile(NamedTuple):
    """What a sampler reads, and how often."""

    job: Job
    interval_seconds: float | None = None  # None for a one-off reading, which waits longer
    processes: bool = True  # if not, only the machine and the job's limits are read
    pss: bool = True
    needs_pss: bool = False  # where PSS is refused, give no total rather than an estimate
    rates: bool = True  # a recording has only the counters
    in_job: bool = False  # on a thread of the job: it reads only the totals and the memory limit
    watchers: Sequence[type[Watcher]] = ()
    from_start: bool = False  # the job is sampled from its launch
    root: str | None = None  # a folder with a copy of /proc and /sys, to read in their place


class Carried(NamedTuple):
    """What a sampler can take over from an earlier one of the same job."""

    cpu: JobCpu
    rates: Rates
    slow: "SlowSources | None"


def open_sampler(profile: Profile, carried: Carried | None = None) -> "Sampler":
    interval = profile.interval_seconds
    if profile.in_job:
        files, pss_patience = Files(calls=holding_gil()), 1.0
    elif interval:
        files = Files(profile.root, keep=descriptor_allowance(_SHARE_OF_DESCRIPTORS))
        pss_patience = min(0.25, interval / 2)
    else:
        files, pss_patience = Files(profile.root), 3.0
    if carried is None:
        slow = None
        if not profile.in_job:  # a job is spared the import
            from runvitals.sampling.slow import SlowSources

            slow = SlowSources(files, Pace.every(interval) if interval else ONE_OFF)
        carried = Carried(JobCpu(), Rates(interval or 0.1), slow)
    sources = Sources(profile.job, files)
    memory = JobMemory(sources, Budget() if profile.pss else None, pss_patience)
    return Sampler(profile, sources, memory, carried)


class Sampler:
    """For one thread at a time."""

    def __init__(
        self, profile: Profile, sources: Sources, memory: JobMemory, carried: Carried
    ) -> None:
        self.profile, self.sources, self.memory, self.carried = profile, sources, memory, carried
        self.roles = Roles(sources)
        self.glances = Glances(sources, profile.watchers, from_start=profile.from_start)
        self._peaks = Peaks(from_start=profile.from_start)
        slow = carried.slow
        self._groups = [*sources.groups, *slow.groups(sources.memory)] if slow else [sources.memory]

    def sample(self, reaped_cpu_seconds: float = 0.0, reports: Sequence[Report] = ()) -> Sample:
        cpu, rates, slow = self.carried
        if slow:
            slow.ask(self.sources)
        measurement = self.memory.measure() if self.profile.processes else None
        sample = Sample(time.monotonic(), {}, [], {}, {}, [])
        for chain in self._groups:
            self._add_group(sample, chain)
        self._add_job(sample, measurement)
        used = cpu.update(measurement.processes, reaped_cpu_seconds) if measurement else None
        if used is not None:
            sample.metrics["job.cpu.used_seconds"] = used
        self._add_memory_limit(sample)
        if slow:
            self._add_machine(sample, slow, reports)
        self.glances.add_to(sample)
        if self.profile.rates:
            sample.metrics.update(rates.update(sample.monotonic, dict(sample.metrics)))
        return sample

    def add_peak(self, sample: Sample, cleared: list[tuple[int, int]], largest_rss: int) -> None:
        """Add the highest total since the sample before.

        `cleared` has the PID and old value of each high-water mark that the job has reset.
        `largest_rss` is the kernel's figure for the job once it has ended, and 0 until then.
        """
        used = sample.metrics.get("job.memory.used_bytes")
        seen = self._peaks.update(sample.processes, used, cleared)
        if peak := max(seen or 0, self._peaks.unseen(largest_rss) or 0):
            sample.metrics["job.memory.peak_bytes"] = int(peak)

    def _add_group(self, sample: Sample, chain: Chain[Metrics]) -> None:
        sample.metrics.update(chain.read() or {})
        sample.sources[chain.topic] = self.sources.origin(chain)
        if failure := chain.failure():
            sample.reasons[chain.topic] = failure

    def _add_job(self, sample: Sample, measurement: Measurement | None) -> None:
        metrics, reasons, reason = sample.metrics, sample.reasons, "no job was named"
        if self.profile.processes:
            sample.sources["processes"] = self.sources.processes.origin()
            reason = self.sources.processes.failure() or "no process of the job could be read"
        reasons.update(dict.fromkeys(_OF_THE_PROCESSES, reason))
        if measurement is None:
            return
        processes = measurement.processes
        if not self.profile.in_job:
            self.roles.assign(processes)
        sample.processes.extend(process for process in processes if not process.ended)
        if sample.processes:
            metrics["job.processes"] = len(sample.processes)
        if moved := [each.moved_bytes for each in processes if each.moved_bytes is not None]:
            metrics["job.io.moved_bytes"] = sum(moved)
        if measurement.metrics:
            reasons["job.io.moved_bytes"] = "this source does not report it"
        if self.profile.needs_pss and self.memory.pss_is_refused:
            reasons.update(
                dict.fromkeys(MEMORY_METRICS, "the PSS of these processes cannot be read")
            )
        elif measurement.metrics:
            metrics.update(measurement.metrics)
            reason = "this source does not tell shared memory from mapped files"
            reasons.update(dict.fromkeys(_KINDS_OF_MEMORY, reason))
            age = round(self.memory.pss_age_seconds or 0, 1)
            sample.sources["job.memory.used"] = Origin(measurement.basis, age, [])

    def _add_memory_limit(self, sample: Sample) -> None:
        name = "cgroup.memory.limit_bytes"
        if limit := memory_limit(self.sources, sample.metrics, sample.metrics):
            failure = self.sources.cgroup_limit.failures.get("cgroup")
            code = failure.code if failure else Reason.MISSING
            skipped = (
                [] if name in sample.metrics else [Skipped("cgroup", sample.reason(name), code)]
            )
            limit.add_to(sample, skipped)

    def _add_machine(self, sample: Sample, slow: "SlowSources", reports: Sequence[Report]) -> None:
        # The kernel counts an OOM kill before its victim frees anything. So a count that is read
        # after every figure of memory proves, if it has not risen, that they precede the kill.
        sample.metrics.update(self.sources.cgroup_oom_kills.read() or {})
        self._add_group(sample, self.sources.paging)
        add_cpu_limit(sample, self.sources)
        slow.add_devices(sample, reports)
