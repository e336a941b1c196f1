"""`open_sampler(profile)`, and the sampler that reads every source once for each sample."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from runvitals.core.rates import Rates
from runvitals.core.snapshot import Metrics, Origin
from runvitals.sampling.chain import Chain
from runvitals.sampling.glances import Glances, Watcher
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import (
    MEMORY_METRICS,
    Budget,
    JobMemory,
    Measurement,
    sparing_budget,
)
from runvitals.sampling.limits import add_cpu_limit, add_memory_limit
from runvitals.sampling.peaks import Peaks
from runvitals.sampling.roles import Roles
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sampling.thread_limit import ThreadLimit
from runvitals.sources.allocators import TorchReports
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

_SHARE_OF_DESCRIPTORS = 1 / 2
_NEAR_LIMIT = 0.25  # of it, as headroom
_KINDS_OF_MEMORY = ("job.memory.unreclaimable_bytes", "job.memory.anonymous_bytes")
_OF_THE_PROCESSES = (
    *MEMORY_METRICS, "job.io.moved_bytes", "job.cpu.used_seconds", "job.processes",
    "job.threads.used_tasks",
)  # fmt: skip


class Profile(NamedTuple):
    """What a sampler reads, and how often."""

    job: Job
    interval_seconds: float | None = None  # None for a one-off reading, which waits longer
    processes: bool = True  # if not, only the machine and the job's limits are read
    pss: bool = True
    needs_pss: bool = False  # where PSS is refused, give no total rather than an estimate
    spares_pss: bool = False  # each process's PSS may grow old while the total is known without it
    rates: bool = True  # a recording has only the counters
    in_job: bool = False  # on a thread of the job: it reads only the totals and the memory limit
    watchers: Sequence[type[Watcher]] = ()
    from_start: bool = False  # the job is sampled from its launch
    root: str | None = None  # a folder with a copy of /proc and /sys, to read in their place


def open_sampler(profile: Profile, earlier: "Sampler | None" = None) -> "Sampler":
    """The CPU time, rates and slow sources of an `earlier` sampler of the job are taken over."""
    if profile.in_job:
        return Sampler(profile, Files(hold_gil=True), earlier, pss_patience=1.0)
    if interval := profile.interval_seconds:
        files = Files(profile.root, keep=descriptor_allowance(_SHARE_OF_DESCRIPTORS))
        return Sampler(profile, files, earlier, pss_patience=min(0.25, interval / 2))
    return Sampler(profile, Files(profile.root), earlier, pss_patience=3.0)


class Sampler:
    """For one thread at a time."""

    def __init__(
        self, profile: Profile, files: Files, earlier: "Sampler | None", pss_patience: float
    ) -> None:
        self.profile, interval = profile, profile.interval_seconds
        sources = self.sources = Sources(profile.job, files)
        sparing = sparing_budget() if profile.spares_pss else None
        self.memory = JobMemory(sources, Budget() if profile.pss else None, pss_patience, sparing)
        self.roles = Roles(sources)
        self.glances = Glances(sources, profile.watchers, from_start=profile.from_start)
        self._peaks = Peaks(from_start=profile.from_start)
        self._cpu: JobCpu = earlier._cpu if earlier else JobCpu()
        self._rates: Rates = earlier._rates if earlier else Rates(interval or 0.1)
        self._thread_limit = ThreadLimit(sources)
        self._is_unfinished = False
        self.slow = None
        self._groups = [sources.memory]
        if not profile.in_job:  # a job is spared the import
            from runvitals.sampling.slow import SlowSources

            self.slow = (earlier and earlier.slow) or SlowSources(files, interval)
            self._groups = [*sources.groups, *self.slow.groups(sources.memory)]

    def sample(self, reaped_cpu_seconds: float = 0.0, reports: TorchReports = ()) -> Sample:
        if self._is_unfinished:  # the last one failed, so a stage may have missed a change
            self.sources.proc_tree.renew()
        self._is_unfinished = True
        if self.slow:
            self.slow.ask(self.sources)
        measurement = self.memory.measure() if self.profile.processes else None
        sample = Sample(time.monotonic())
        for chain in self._groups:
            self._add_group(sample, chain)
        self._add_job(sample, measurement, reaped_cpu_seconds)
        add_memory_limit(sample, self.sources)
        if (room := sample.metrics.get("job.memory.headroom_bytes")) is not None:
            is_near = room < sample.metrics["job.memory.limit_bytes"] * _NEAR_LIMIT
            self.memory.is_near_limit = self.sources.proc_tree.is_near_limit = is_near
        if self.slow:
            # The kernel counts an OOM kill before its victim frees anything. So if a count that is
            # read after every figure of memory has not risen, those figures precede the kill.
            sample.metrics.update(self.sources.cgroup_oom_kills.read() or {})
            self._add_group(sample, self.sources.paging)
            add_cpu_limit(sample, self.sources)
            self._thread_limit.add_to(sample)
            self.slow.add_devices(sample, reports)
        self.glances.add_to(sample)
        if self.profile.rates:
            sample.metrics.update(self._rates.update(sample.monotonic, dict(sample.metrics)))
        self._is_unfinished = False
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
        if not chain.source and (failure := chain.failure()):
            sample.reasons[chain.topic] = failure

    def _add_job(self, sample: Sample, measurement: Measurement | None, reaped: float) -> None:
        metrics, reasons, reason = sample.metrics, sample.reasons, "no job was named"
        if self.profile.processes:
            sample.sources["processes"] = self.sources.processes.origin()
            reason = self.sources.processes.failure() or "no process of the job could be read"
        reasons |= dict.fromkeys(_OF_THE_PROCESSES, reason)
        if measurement is None:
            return
        processes = measurement.processes
        if not self.profile.in_job:
            self.roles.assign(processes)
        sample.processes.extend(process for process in processes if not process.ended)
        if sample.processes:
            metrics["job.processes"] = len(sample.processes)
        if (used := self._cpu.update(processes, reaped)) is not None:
            metrics["job.cpu.used_seconds"] = used
        if moved := [each.moved_bytes for each in processes if each.moved_bytes is not None]:
            metrics["job.io.moved_bytes"] = sum(moved)
        if measurement.metrics:
            reasons["job.io.moved_bytes"] = "this source does not report it"
        if self.profile.needs_pss and self.memory.pss_is_refused:
            reasons |= dict.fromkeys(MEMORY_METRICS, "the PSS of these processes cannot be read")
        elif measurement.metrics:
            metrics.update(measurement.metrics)
            reason = "this source does not tell shared memory from mapped files"
            reasons |= dict.fromkeys(_KINDS_OF_MEMORY, reason)
            age = round(self.memory.pss_age_seconds or 0, 1)
            sample.sources["job.memory.used"] = Origin(measurement.basis, age, [])
