"""How long each trainer waits for its workers or its peers, from where its threads are blocked."""

import msgspec

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin, ProcessId, Skipped
from runvitals.sampling.glances import Watcher
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.glance import Sleepers, Threads, read_wait, read_wakeups, shows_waits
from runvitals.sources.processes import Reading

_PROCESSES_GLANCED_AT = 16
_MOST_WORKERS = 0.75
_BUSY_GPU = 0.9
_EARLY_SECONDS = 20
_NO_WCHAN = Skipped("wchan", "the kernel has not shown where any process waits", Reason.MISSING)


class _Trainer(msgspec.Struct):
    threads: Threads
    workers: list[int] = []
    has_busy_gpu: bool = False
    glanced_seconds: float = 0.0
    watched_seconds: float = 0.0  # the same, less the waits for a first batch
    waited_seconds: float = 0.0
    was_waiting: bool = False
    awaits_first_batch: bool = True  # waiting for new workers to start up does not count


class _WchanWatcher(Watcher):
    _has_seen_a_wait = False

    def _can_tell(self, sample: Sample) -> bool:
        """Some kernels show every thread as running, and then a total of 0 would mean nothing."""
        if not self._has_seen_a_wait and self.sources.processes.source == "procfs":
            processes = sample.processes[:_PROCESSES_GLANCED_AT]
            self._has_seen_a_wait = any(shows_waits(self.files, each.pid) for each in processes)
        if not self._has_seen_a_wait:
            sample.sources["waits"] = Origin(None, 0.0, [_NO_WCHAN])
        return self._has_seen_a_wait and self.sources.processes.source == "procfs"


class InputWaits(_WchanWatcher):
    """For each process that has workers, the time for which it waits for their batches."""

    def start(self) -> None:
        self._trainers: dict[ProcessId, _Trainer] = {}
        self._sleepers = Sleepers(self.files)
        self._has_forked = False

    def notice(self, newcomers: list[Reading]) -> None:
        self._has_forked = any(process.forked for process in newcomers)

    def glance(self, seconds: float) -> None:
        for (pid, _), trainer in self._trainers.items():
            if not trainer.workers:
                continue
            trainer.glanced_seconds += seconds
            is_waiting = self._waits_for_input(pid, trainer)
            if self._has_forked or (trainer.was_waiting and not is_waiting):
                trainer.awaits_first_batch = self._has_forked
            trainer.was_waiting = is_waiting
            if not (is_waiting and trainer.awaits_first_batch):
                trainer.watched_seconds += seconds
                trainer.waited_seconds += seconds * is_waiting
        self._has_forked = False

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        workers: dict[int, list[int]] = {}
        for process in sample.processes:
            if process.role == "worker":
                workers.setdefault(process.parent_pid, []).append(process.pid)
        known, self._trainers = self._trainers, {}
        parents = [each for each in sample.processes if each.pid in workers or each.id in known]
        can_tell = bool(parents) and self._can_tell(sample)
        for process in parents:
            trainer = known.get(process.id) or _Trainer(Threads(self.files, process.pid))
            self._trainers[process.id] = trainer
            trainer.threads.note_count(process.threads)
            trainer.workers = workers.get(process.pid, [])[:_PROCESSES_GLANCED_AT]
            trainer.has_busy_gpu = _keeps_a_gpu_busy(sample, process.pid)
            if can_tell:
                process.watched_seconds = round(trainer.watched_seconds, 1)
                process.input_wait_seconds = round(trainer.waited_seconds, 1)
        loading = (each for each in self._trainers.values() if each.workers)
        self.wants_more_glances = any(each.glanced_seconds < _EARLY_SECONDS for each in loading)

    def _waits_for_input(self, pid: int, trainer: _Trainer) -> bool:
        if trainer.has_busy_gpu or (wait := self._sleepers.read_wait(pid)) is None:
            return False
        busy = (self._sleepers.read_wait(worker) is None for worker in trainer.workers)
        if wait == "message":  # beside idle workers, it waits for something other than them
            return any(busy)
        # The lock may guard the queue of pinned batches, but it is just as often a wait for
        # another thread: backward on a GPU, for one, runs while the main thread sleeps.
        enough = len(trainer.workers) * _MOST_WORKERS
        return sum(busy) >= enough and not trainer.threads.any_at_work()


class _Busiest(msgspec.Struct):
    threads: Threads
    locked_seconds: float = 0.0
    is_locked: bool = False  # at the last glance, which holds until the next


class LockWaits(_WchanWatcher):
    """For the busiest process of each rank, the time for which it is blocked as in a collective."""

    def start(self) -> None:
        self._busiest: dict[ProcessId, _Busiest] = {}

    def glance(self, seconds: float) -> None:
        for (pid, _), busiest in self._busiest.items():
            busiest.locked_seconds += seconds * busiest.is_locked
            is_locked = read_wait(self.files, pid) == "lock"
            busiest.is_locked = is_locked and not busiest.threads.in_backward()

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        ranked = (p for p in sample.processes if p.rank is not None and p.role != "worker")
        by_work = sorted(ranked, key=lambda process: process.cpu_seconds or 0)
        can_tell = bool(by_work) and self._can_tell(sample)
        known, self._busiest = self._busiest, {}
        for process in {process.rank: process for process in by_work}.values():
            busiest = known.get(process.id) or _Busiest(Threads(self.files, process.pid))
            self._busiest[process.id] = busiest
            busiest.threads.note_count(process.threads)
            if can_tell:
                seconds = busiest.locked_seconds + seconds_since_glance * busiest.is_locked
                process.lock_wait_seconds = round(seconds, 1)
                process.wakeups = read_wakeups(self.files, process.pid)


def _keeps_a_gpu_busy(sample: Sample, pid: int) -> bool:
    """Utilisation counts every process on a GPU, so it says nothing of one that shares it."""
    own = (card for card in sample.devices if list(card.processes or ()) == [pid])
    return any(card.metrics.get("utilisation_ratio", 0) >= _BUSY_GPU for card in own)
