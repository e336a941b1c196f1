"""How long the job's threads wait for a core, and how busy its cores are with anyone's work."""

import contextlib
import os

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sampling.glances import Watcher
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.scheduler import read_busy_seconds, read_thread_times
from runvitals.sources.processes import Reading

# The kernel's figures are totals, so they are read seldom, and still less often for many threads.
_PAUSE_SECONDS, _PAUSE_PER_THREAD_SECONDS = 4, 0.1
_PAUSE_PER_AGE = 0.1  # but a short run needs a reading near its end
_MISSED, _TICKS = 0.05, 0.02  # of a process's CPU time, which is counted in ticks
_METRICS = ("job.cpu.waited_seconds", "job.cpu.ran_seconds", "job.cpu.busy_seconds")


class _Followed(msgspec.Struct):
    cpu_seconds: float | None = None
    threads: dict[int, tuple[float, float]] = {}
    active: set[int] = set()  # those that had run, when they were last read
    waited_seconds: float = 0.0
    rounded_seconds: float | None = None  # the same, once it is known


class CpuWaits(Watcher):
    def start(self) -> None:
        self._followed: dict[ProcessId, _Followed] = {}
        self._changes = Changes()
        self._started: float | None = None
        self._due = self._ran = self._waited = self._busy = 0.0
        self._busy_by_cpu: dict[int, float] = {}
        self._has_times = False  # some kernels keep none

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if self.sources.processes.source == "procfs" and sample.monotonic >= self._due:
            self._read(sample)
        if not self._has_times:
            sample.reasons |= dict.fromkeys(_METRICS, "the scheduler's figures cannot be read")
            return
        for name, seconds in zip(_METRICS, (self._waited, self._ran, self._busy), strict=True):
            sample.metrics[name] = round(seconds, 2)
        changed = self._changes.among(sample.processes)
        for process in sample.processes if changed is None else changed:
            if followed := self._followed.get(process.id):
                process.cpu_wait_seconds = followed.rounded_seconds

    def _read(self, sample: Sample) -> None:
        known, self._followed, threads = self._followed, {}, 0
        for process in sample.processes:
            followed = self._followed[process.id] = known.get(process.id) or _Followed()
            if process.cpu_seconds != followed.cpu_seconds:  # some thread of it has run
                used = (process.cpu_seconds or 0) - (followed.cpu_seconds or 0)
                followed.cpu_seconds = process.cpu_seconds
                threads += self._read_threads(process, followed, used)
                process.cpu_wait_seconds = followed.rounded_seconds
        self._read_cores(sample)
        self._started = self._started or sample.monotonic
        pause = max(_PAUSE_SECONDS, threads * _PAUSE_PER_THREAD_SECONDS)
        age = sample.monotonic - self._started
        self._due = sample.monotonic + min(pause, age * _PAUSE_PER_AGE)

    def _read_threads(self, process: Reading, followed: _Followed, cpu_seconds: float) -> int:
        """Gives how many it read. The idle are skipped while the rest account for `cpu_seconds`."""
        pid, known = process.pid, followed.threads
        threads, followed.active = [*followed.active], set()
        ran = self._add(pid, followed, threads)
        if process.threads != len(known) or cpu_seconds - ran > cpu_seconds * _MISSED + _TICKS:
            present = self.files.numbered(f"/proc/{pid}/task") if process.threads != 1 else [pid]
            rest = [*set(present) - set(threads)]
            self._add(pid, followed, rest)
            followed.threads = {each: known[each] for each in present if each in known}
            threads += rest
        return len(threads)

    def _add(self, pid: int, followed: _Followed, threads: list[int]) -> float:
        """Gives the time for which these have run since they were last read."""
        total, is_baseline = 0.0, self._started is None and not self.from_start
        for thread, now in read_thread_times(self.files, pid, threads).items():
            before = followed.threads.get(thread, now if is_baseline else (0, 0))
            ran, waited = max(0, now[0] - before[0]), max(0, now[1] - before[1])
            followed.threads[thread], self._has_times = now, True
            followed.waited_seconds += waited
            followed.rounded_seconds = round(followed.waited_seconds, 1)
            self._waited, total = self._waited + waited, total + ran
            if ran:
                followed.active.add(thread)
        self._ran += total
        return total

    def _read_cores(self, sample: Sample) -> None:
        with contextlib.suppress(OSError):
            cpus, before = os.sched_getaffinity(self.sources.job.pid), self._busy_by_cpu
            if len(cpus) == sample.metrics.get("host.cpu.total_cores"):
                now = {-1: sample.metrics.get("host.cpu.used_seconds", 0)}  # saves a second read
            else:
                now = read_busy_seconds(self.files, cpus)
            self._busy += sum(max(0, busy - before.get(cpu, busy)) for cpu, busy in now.items())
            self._busy_by_cpu = now
