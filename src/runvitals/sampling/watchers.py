"""The recorder's watchers. A new one is a subclass of `Watcher`, and an entry in `WATCHERS`."""

import contextlib
import time

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin, ProcessId, Skipped
from runvitals.sampling.cpu_waits import CpuWaits
from runvitals.sampling.disks.watcher import DiskWatcher
from runvitals.sampling.glances import SHARE_OF_DESCRIPTORS, Watcher
from runvitals.sampling.sample import Sample
from runvitals.sampling.waits import InputWaits, LockWaits
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.exits import Exits
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import read_anonymous
from runvitals.sources.linux.process import read_cpu_clock
from runvitals.sources.processes import Reading

_LARGEST_PROCESSES = 8
_SMALL_SHM_BYTES = 1 << 30
_ALERT_SECONDS, _ALERT_PAUSE_SECONDS = 1, 0.02  # new workers can fill a small /dev/shm at once
_NO_PIDFD = Origin(None, 0.0, [Skipped("pidfd", "this system has no pidfds", Reason.MISSING)])


class DeathWatcher(Watcher):
    """When and how each process ends."""

    def start(self) -> None:
        self._followed: set[ProcessId] = set()
        self._exits: Exits | None = None
        with contextlib.suppress(OSError, RuntimeError):
            self._exits = Exits(descriptor_allowance(SHARE_OF_DESCRIPTORS))

    def notice(self, newcomers: list[Reading]) -> None:
        for process in newcomers:
            if self._exits and process.id not in self._followed:
                self._followed.add(process.id)
                self._exits.follow(process)

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if (present := {process.id for process in sample.processes}) != self._followed:
            self.notice(sample.processes)
            self._followed = present
        sample.sources["deaths"] = Origin("pidfd", 0.0, []) if self._exits else _NO_PIDFD
        sample.endings = self._exits.take() if self._exits else []


class FloorWatcher(Watcher):
    """How far the largest processes dip, which tells a leak from memory that comes and goes."""

    def start(self) -> None:
        self._lowest: dict[int, int] = {}  # anonymous memory, by PID
        self._clocks: dict[int, int | None] = {}

    def glance(self, seconds: float) -> None:
        before, self._clocks = self._clocks, {pid: read_cpu_clock(pid) for pid in self._lowest}
        for pid, clock in self._clocks.items():
            if not clock or clock != before.get(pid):  # or it has not run, and has freed nothing
                lowest = self._lowest[pid]
                self._lowest[pid] = min(lowest, read_anonymous(self.files, pid) or lowest)

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        by_size = sorted(sample.processes, key=lambda process: -(process.anonymous_bytes or 0))
        largest = {each.pid: each.anonymous_bytes or 0 for each in by_size[:_LARGEST_PROCESSES]}
        dips = sum(max(0, now - self._lowest.get(pid, now)) for pid, now in largest.items())
        self._lowest = largest
        if (held := sample.metrics.get("job.memory.unreclaimable_bytes")) is not None:
            sample.metrics["job.memory.floor_bytes"] = max(0, held - dips)


class CopyWatcher(Watcher):
    """How much memory a job holds twice because pages that forks inherited were written to."""

    def start(self) -> None:
        self._inherited: dict[int, int] = {}  # at birth, by PID
        self._old: set[int] | None = set() if self.from_start else None  # forked before we watched

    def notice(self, newcomers: list[Reading]) -> None:
        for process in newcomers:
            if process.forked and (child := read_anonymous(Files(), process.pid)):
                parent = read_anonymous(Files(), process.parent_pid)
                self._inherited[process.pid] = min(child, parent or child)

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if (anonymous := sample.metrics.get("job.memory.anonymous_bytes")) is not None:
            copied = self.copied(sample.processes, int(anonymous))
            sample.metrics["job.memory.copied_bytes"] = copied

    def copied(self, processes: list[Reading], anonymous_bytes: int) -> int:
        """The anonymous memory counted once, less what the processes' own RSS accounts for."""
        held = {p.pid: p.anonymous_bytes for p in processes if p.anonymous_bytes is not None}
        forks = [p for p in processes if p.forked and p.pid in held and p.role != "main"]
        if self._old is None:
            self._old = {fork.pid for fork in forks}
        inherited = {}
        for fork in forks:
            own = held[fork.pid]
            if (at_birth := self._inherited.get(fork.pid)) is None:
                at_birth = min(own, held.get(fork.parent_pid, own))
            inherited[fork.pid] = at_birth
            if fork.pid in self._old and fork.private_bytes is not None:
                self._old.remove(fork.pid)  # what it has copied so far cannot be told from its own
                inherited[fork.pid] = max(0, own - fork.private_bytes)
        self._inherited = inherited
        gains = (own - inherited.get(pid, 0) for pid, own in held.items())
        explained = sum(gain for gain in gains if gain > 0)
        # What a dead parent left is held once, by its orphans together.
        explained += max((inherited[f.pid] for f in forks if f.parent_pid not in held), default=0)
        return max(0, anonymous_bytes - explained) if forks else 0


class ShmWatcher(Watcher):
    """The most that a small /dev/shm holds. It can fill and empty again within moments."""

    peeks = True
    _is_small = False
    _fullest: float = 0
    _processes: float = 0
    _alert_until = 0.0

    def extra_pause(self, now: float, shortest: float) -> float | None:
        if not self._is_small:
            return None
        return _ALERT_PAUSE_SECONDS if now < self._alert_until else shortest

    def notice(self, newcomers: list[Reading]) -> None:
        self._alert_until = time.monotonic() + _ALERT_SECONDS

    def peek(self) -> None:
        if self._is_small:
            used = (self.sources.shm.read() or {}).get("host.shm.used_bytes", 0)
            self._fullest = max(self._fullest, used)

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        metrics = sample.metrics
        if len(sample.processes) > self._processes:
            self._alert_until = sample.monotonic + _ALERT_SECONDS
        self._processes = len(sample.processes)
        if total := metrics.get("host.shm.total_bytes"):
            metrics["host.shm.peak_bytes"] = max(metrics["host.shm.used_bytes"], self._fullest)
            self._fullest = 0
            self._is_small = metrics["host.shm.free_bytes"] < max(_SMALL_SHM_BYTES, total / 2)


WATCHERS = (
    DeathWatcher, CopyWatcher, InputWaits, LockWaits, FloorWatcher, ShmWatcher, CpuWaits,
    DiskWatcher,
)  # fmt: skip
