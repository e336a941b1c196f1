"""Glances at a job between samples, for what would be over before the next.

That is a worker's birth and death, /dev/shm filling, a dip in memory, and a trainer's waits.
"""

import time

from runvitals.core.snapshot import Metrics, Origin, ProcessId, Skipped
from runvitals.sampling.copies import Copies
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sampling.waits import Waits
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.errors import Absent
from runvitals.sources.linux.exits import Ending, Exits
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import read_anonymous
from runvitals.sources.processes import Member

_GLANCE_SECONDS, _ALERT_GLANCE_SECONDS = 0.1, 0.02
_PAUSE_PER_AGE = 1 / 300  # what they find adds up over a run, so an older one needs fewer
_PAUSE_PER_COST, _LONGEST_SECONDS = 300, 0.4  # on a host that forks a lot, glances are dearer
_ALERT_SECONDS = 1  # new workers fill a small /dev/shm within their first moments
_PROCESSES_GLANCED_AT = 8
_SMALL_SHM_BYTES = 1 << 30
_GOLDEN_RATIO = 0.618034  # uneven pauses never fall in step with a training loop
_SHARE_OF_DESCRIPTORS = 1 / 8


class Watchers:
    def __init__(self, sources: Sources, *, from_start: bool) -> None:
        self._sources = sources
        allowance = descriptor_allowance(_SHARE_OF_DESCRIPTORS)
        self._files = Files(keep=allowance)
        self._waits = Waits(self._files)
        self._copies = Copies(from_start=from_start)
        self._exits, self._exits_origin = _start_exits(allowance)
        self._followed: set[ProcessId] = set()
        self._lowest: dict[int, int] = {}  # anonymous memory of the largest processes, by PID
        self._fullest_shm: float = 0
        self._has_small_shm = False
        self._ranks: set[ProcessId] = set()
        self._started = self._looked_at = self._alert_until = time.monotonic()
        self._turn = self._cost_seconds = self._look_due = 0.0

    def pause_seconds(self) -> float:
        self._turn = (self._turn + _GOLDEN_RATIO) % 1
        now = time.monotonic()
        pause = usual = self._pause_at(now - self._started)
        if self._has_small_shm:  # it fills within moments, so extra glances go to it alone
            pause = _ALERT_GLANCE_SECONDS if now < self._alert_until else self._pause_at(0)
        self._look_due = self._looked_at + usual - pause
        return pause * (0.5 + self._turn)

    def glance(self) -> None:
        now, cpu_before = time.monotonic(), time.thread_time()
        if self._sources.processes.source == "procfs":
            self._look(now)
        self._cost_seconds += (time.thread_time() - cpu_before - self._cost_seconds) / 10

    def _pause_at(self, age: float) -> float:
        wanted = max(self._cost_seconds * _PAUSE_PER_COST, age * _PAUSE_PER_AGE)
        usual = max(_GLANCE_SECONDS, min(wanted, _LONGEST_SECONDS))
        return usual / 3 if self._waits.has_few_glances else usual

    def _unseen_seconds(self, now: float) -> float:
        return min(now - self._looked_at, 2 * _LONGEST_SECONDS)

    def _look(self, now: float) -> None:
        newcomers = self._sources.tree.newcomers()
        for member in newcomers:
            self._follow(member)
            self._note_birth(member)
        if newcomers or now >= self._look_due:
            after_a_fork = any(member.forked for member in newcomers)
            self._waits.glance(self._unseen_seconds(now), after_a_fork=after_a_fork)
            self._looked_at = now
            for pid, lowest in self._lowest.items():
                self._lowest[pid] = min(lowest, read_anonymous(self._files, pid) or lowest)
        if self._has_small_shm:
            used = (self._sources.shm.read() or {}).get("host.shm.used_bytes", 0)
            self._fullest_shm = max(self._fullest_shm, used)

    def add_to(self, sample: Sample) -> None:
        """Add what was seen since the last sample, and learn from this one what to look at."""
        present = {process.id for process in sample.processes}
        for process in sample.processes:
            self._follow(Member(process.id, process.parent_pid, process.name, process.forked))
        if self._followed != present:
            self._files.release_all()
        self._followed = present
        ranks = {process.id for process in sample.processes if process.role == "rank"}
        if not ranks <= self._ranks:  # new ones are compared from their own start
            self._started = time.monotonic()
        self._ranks = ranks
        sample.sources["deaths"] = self._exits_origin
        if self._sources.processes.source == "procfs":
            self._waits.add_to(sample.processes, self._unseen_seconds(time.monotonic()))
        self._add_memory(sample)
        self._add_shm(sample.metrics)

    def take_endings(self) -> list[Ending]:
        return self._exits.take() if self._exits else []

    def _follow(self, member: Member) -> None:
        if member.id not in self._followed:
            self._followed.add(member.id)
            self._alert_until = time.monotonic() + _ALERT_SECONDS
            if self._exits:
                self._exits.follow(member)

    def _note_birth(self, member: Member) -> None:
        if member.forked:
            files = Files()
            child, parent = (read_anonymous(files, pid) for pid in (member.pid, member.parent_pid))
            if child:
                self._copies.note_birth(member.pid, min(child, parent or child))

    def _add_memory(self, sample: Sample) -> None:
        metrics, lowest = sample.metrics, self._lowest
        sizes = [(process.pid, process.anonymous_bytes or 0) for process in sample.processes]
        self._lowest = dict(sorted(sizes, key=lambda pair: -pair[1])[:_PROCESSES_GLANCED_AT])
        if (held := metrics.get("job.memory.unreclaimable_bytes")) is None:
            return
        dips = sum(max(0, now - lowest.get(pid, now)) for pid, now in self._lowest.items())
        metrics["job.memory.floor_bytes"] = max(0, held - dips)
        if (anonymous := metrics.get("job.memory.anonymous_bytes")) is not None:
            copied = self._copies.update(sample.processes, int(anonymous))
            metrics["job.memory.copied_bytes"] = copied

    def _add_shm(self, metrics: Metrics) -> None:
        if total := metrics.get("host.shm.total_bytes"):
            metrics["host.shm.peak_bytes"] = max(metrics["host.shm.used_bytes"], self._fullest_shm)
            self._fullest_shm = 0
            self._has_small_shm = metrics["host.shm.free_bytes"] < max(_SMALL_SHM_BYTES, total / 2)


def _start_exits(at_most: int) -> tuple[Exits | None, Origin]:
    try:
        return Exits(at_most), Origin("pidfd", 0.0, [])
    except Absent as error:
        return None, Origin(None, 0.0, [Skipped("pidfd", str(error))])
