"""The recorder's watchers. A new one is a subclass of `Watcher`, and an entry in `WATCHERS`."""

import contextlib
import time

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin, ProcessId, Skipped
from runvitals.sampling.changes import Changes
from runvitals.sampling.cpu_waits import CpuWaits
from runvitals.sampling.disks.watcher import DiskWatcher
from runvitals.sampling.glances import SHARE_OF_DESCRIPTORS, Watcher
from runvitals.sampling.sample import Sample
from runvitals.sampling.waits import InputWaits, LockWaits
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.exits import Exits
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import read_anonymous
from runvitals.sources.linux.process import read_cpu_clocks
from runvitals.sources.processes import Reading

_LARGEST_PROCESSES = 8
_SMALL_SHM_BYTES = 1 << 30
_ALERT_SECONDS, _ALERT_PAUSE_SECONDS = 1, 0.02  # new workers can fill a small /dev/shm at once
_NO_PIDFD = Origin(None, 0.0, [Skipped("pidfd", "this system has no pidfds", Reason.MISSING)])


class DeathWatcher(Watcher):
    """When and how each process ends."""

    def start(self) -> None:
        self._followed: set[ProcessId] = set()
        self._changes = Changes()
        self._exits: Exits | None = None
        with contextlib.suppress(OSError, RuntimeError):
            self._exits = Exits(descriptor_allowance(SHARE_OF_DESCRIPTORS))

    def notice(self, newcomers: list[Reading]) -> None:
        for process in newcomers:
            if self._exits and process.id not in self._followed:
                self._followed.add(process.id)
                self._exits.follow(process)
                self._changes.forget()

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if self._changes.places(sample.processes) is None:
            self.notice(sample.processes)
            self._followed = {process.id for process in sample.processes}
        sample.sources["deaths"] = Origin("pidfd", 0.0, []) if self._exits else _NO_PIDFD
        sample.endings = self._exits.take() if self._exits else []


class FloorWatcher(Watcher):
    """How far the largest processes dip, which tells a leak from memory that comes and goes."""

    def start(self) -> None:
        self._lowest: dict[int, int] = {}  # anonymous memory, by PID
        self._clocks: dict[int, int | None] = {}

    def glance(self, seconds: float) -> None:
        pids = list(self._lowest)
        before, self._clocks = self._clocks, dict(zip(pids, read_cpu_clocks(pids), strict=True))
        for pid, clock in self._clocks.items():
            if not clock or clock != before.get(pid):  # one that has not run has freed nothing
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
        self._changes = Changes("forked", "role", "parent_pid")
        self._held: dict[int, int] = {}  # anonymous RSS, by PID
        self._explained: int | None = None  # None without forks

    def notice(self, newcomers: list[Reading]) -> None:
        for process in newcomers:
            if process.forked and (child := read_anonymous(Files(), process.pid)):
                parent = read_anonymous(Files(), process.parent_pid)
                self._inherited[process.pid] = min(child, parent or child)
                self._changes.forget()

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if (anonymous := sample.metrics.get("job.memory.anonymous_bytes")) is not None:
            copied = self.copied(sample.processes, int(anonymous))
            sample.metrics["job.memory.copied_bytes"] = copied

    def copied(self, processes: list[Reading], anonymous_bytes: int) -> int:
        """The anonymous memory counted once, less what the processes' own RSS accounts for."""
        changed = self._changes.among(processes)
        if changed is None or self._old or any(self._has_changed(each) for each in changed):
            self._explained = self._explain(processes)
        return 0 if self._explained is None else max(0, anonymous_bytes - self._explained)

    def _has_changed(self, process: Reading) -> bool:
        return process.anonymous_bytes != self._held.get(process.pid)

    def _explain(self, processes: list[Reading]) -> int | None:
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
        self._inherited, self._held = inherited, held
        gains = (own - inherited.get(pid, 0) for pid, own in held.items())
        explained = sum(gain for gain in gains if gain > 0)
        # What a dead parent left is held once, by its orphans together.
        explained += max((inherited[f.pid] for f in forks if f.parent_pid not in held), default=0)
        return explained if forks else None


class ShmWatcher(Watcher):
    """The most that a small /dev/shm holds. It can fill and empty again within moments."""

    peeks = True
    _is_small = _was_used = False
    _fullest: float = 0
    _processes: float = 0
    _alert_until = 0.0

    def extra_pause(self, now: float, shortest: float, *, is_resting: bool) -> float | None:
        if not self._is_small or (is_resting and not self._was_used):
            return None
        return _ALERT_PAUSE_SECONDS if now < self._alert_until else shortest

    def notice(self, newcomers: list[Reading]) -> None:
        self._alert_until = time.monotonic() + _ALERT_SECONDS

    def peek(self) -> None:
        if self._is_small:
            used = (self.sources.shm.read() or {}).get("host.shm.used_bytes", 0)
            self._fullest = max(self._fullest, used)
            self._was_used |= used > 0

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        metrics = sample.metrics
        if len(sample.processes) > self._processes:
            self._alert_until = sample.monotonic + _ALERT_SECONDS
        self._processes = len(sample.processes)
        if total := metrics.get("host.shm.total_bytes"):
            metrics["host.shm.peak_bytes"] = max(metrics["host.shm.used_bytes"], self._fullest)
            self._was_used |= metrics["host.shm.used_bytes"] > 0
            self._fullest = 0
            self._is_small = metrics["host.shm.free_bytes"] < max(_SMALL_SHM_BYTES, total / 2)


WATCHERS = (
    DeathWatcher, CopyWatcher, InputWaits, LockWaits, FloorWatcher, ShmWatcher, CpuWaits,
    DiskWatcher,
)  # fmt: skip
