"""How long the job's threads wait for a core, and how busy its cores are with anyone's work."""

import contextlib
import os

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.glances import Watcher
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.scheduler import read_busy_seconds, read_thread_times
from runvitals.sources.processes import Reading

# The kernel's figures are totals, so a job of many threads can be read less often.
_PAUSE_PER_THREAD_SECONDS = 0.1
_PAUSE_PER_AGE = 0.1  # but a short run needs a reading near its end
_METRICS = ("job.cpu.waited_seconds", "job.cpu.ran_seconds", "job.cpu.busy_seconds")


class _Followed(msgspec.Struct):
    cpu_seconds: float | None = None
    threads: dict[int, tuple[float, float]] = {}
    waited_seconds: float | None = None


class CpuWaits(Watcher):
    def start(self) -> None:
        self._followed: dict[ProcessId, _Followed] = {}
        self._started: float | None = None
        self._due = self._ran = self._waited = self._busy = 0.0
        self._busy_by_cpu: dict[int, float] = {}
        self._is_kept = False  # by this kernel

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if self.sources.processes.source == "procfs" and sample.monotonic >= self._due:
            self._read(sample)
        if not self._is_kept:
            sample.reasons |= dict.fromkeys(_METRICS, "the scheduler's figures cannot be read")
            return
        for name, seconds in zip(_METRICS, (self._waited, self._ran, self._busy), strict=True):
            sample.metrics[name] = round(seconds, 2)
        for process in sample.processes:
            if (followed := self._followed.get(process.id)) and followed.waited_seconds is not None:
                process.cpu_wait_seconds = round(followed.waited_seconds, 1)

    def _read(self, sample: Sample) -> None:
        known, self._followed, threads = self._followed, {}, 0
        for process in sample.processes:
            followed = self._followed[process.id] = known.get(process.id) or _Followed()
            if process.cpu_seconds != followed.cpu_seconds:  # or none of its threads has run
                followed.cpu_seconds = process.cpu_seconds
                self._read_threads(process, followed)
                threads += process.threads or 1
        self._read_cores(sample)
        self._started = self._started or sample.monotonic
        longest = (sample.monotonic - self._started) * _PAUSE_PER_AGE
        self._due = sample.monotonic + min(threads * _PAUSE_PER_THREAD_SECONDS, longest)

    def _read_threads(self, process: Reading, followed: _Followed) -> None:
        files, pid, before = Files(), process.pid, followed.threads
        threads = [pid] if process.threads == 1 else files.numbered(f"/proc/{pid}/task")
        followed.threads = {t: now for t in threads if (now := read_thread_times(files, pid, t))}
        self._is_kept |= bool(followed.threads)
        if self._started is None and not self.from_start:
            return  # its past is not of this recording
        for thread, (ran, waited) in followed.threads.items():
            ran_before, waited_before = before.get(thread, (0, 0))
            self._ran += max(0, ran - ran_before)
            self._waited += (rise := max(0, waited - waited_before))
            followed.waited_seconds = (followed.waited_seconds or 0) + rise

    def _read_cores(self, sample: Sample) -> None:
        with contextlib.suppress(OSError):
            cpus, before = os.sched_getaffinity(self.sources.job.pid), self._busy_by_cpu
            if len(cpus) == sample.metrics.get("host.cpu.total_cores"):
                now = {-1: sample.metrics.get("host.cpu.used_seconds", 0)}  # saves a second read
            else:
                now = read_busy_seconds(self.files, cpus)
            self._busy += sum(max(0, busy - before.get(cpu, busy)) for cpu, busy in now.items())
            self._busy_by_cpu = now
