"""Glances at a job between samples, for what would be over before the next.

That is a worker's birth and death, /dev/shm filling, a dip in memory, and a trainer's waits.
"""

import time

from runvitals.model.snapshot import Metrics, Origin, ProcessId, Skipped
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


class Lookout:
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
        self._started = self._glanced_at = self._alert_until = time.monotonic()
        self._turn = self._cost_seconds = 0.0

    def pause_seconds(self) -> float:
        self._turn = (self._turn + _GOLDEN_RATIO) % 1
        is_alert = self._has_small_shm and time.monotonic() < self._alert_until
        # A small /dev/shm fills within moments, and ranks are compared by short waits.
        stays_quick = self._has_small_shm or self._waits.has_ranks
        age = 0 if stays_quick else time.monotonic() - self._started
        wanted = max(self._cost_seconds * _PAUSE_PER_COST, age * _PAUSE_PER_AGE)
        usual = max(_GLANCE_SECONDS, min(wanted, _LONGEST_SECONDS))
        usual /= 3 if self._waits.has_few_glances else 1
        return (_ALERT_GLANCE_SECONDS if is_alert else usual) * (0.5 + self._turn)

    def glance(self) -> None:
        now, cpu_before = time.monotonic(), time.thread_time()
        seconds, self._glanced_at = min(now - self._glanced_at, 2 * _LONGEST_SECONDS), now
        if self._sources.processes.source == "procfs":
            self._look(seconds)
        self._cost_seconds += (time.thread_time() - cpu_before - self._cost_seconds) / 10

    def _look(self, seconds: float) -> None:
        newcomers = self._sources.tree.newcomers()
        for member in newcomers:
            self._follow(member)
            self._note_birth(member)
        self._waits.glance(seconds, after_a_fork=any(member.forked for member in newcomers))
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
        sample.sources["deaths"] = self._exits_origin
        if self._sources.processes.source == "procfs":
            self._waits.add_to(sample.processes)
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
