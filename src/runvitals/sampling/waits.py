"""How long each trainer waits for its workers or its peers, from where its threads are blocked."""

import operator

import msgspec

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin, ProcessId, Skipped
from runvitals.sampling.changes import Changes
from runvitals.sampling.glances import Watcher
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.glance import Sleepers, Threads, read_wait, read_wakeups, shows_waits
from runvitals.sources.processes import Reading

_PROCESSES_GLANCED_AT = 16
_MOST_WORKERS = 0.75
_BUSY_GPU = 0.9
_EARLY_SECONDS = 20
_IDLE_CORES = 0.05
_MOST_EXIT_SECONDS = 4  # a longer wait is not one for workers to exit
_NO_WCHAN = Skipped("wchan", "the kernel has not shown where any process waits", Reason.MISSING)


class _Trainer(msgspec.Struct):
    threads: Threads
    workers: list[int] = []
    sleepers: Sleepers | None = None  # itself and then its workers, if it has any
    has_busy_gpu: bool = False
    glanced_seconds: float = 0.0
    watched_seconds: float = 0.0  # the same, less the waits for workers to start and exit
    waited_seconds: float = 0.0
    was_waiting: bool = False
    awaits_first_batch: bool = True  # waiting for new workers to start up does not count
    latest_wait_seconds: float = 0.0
    held_back_seconds: float = 0.0  # of that wait, which may turn out to be for workers to exit

    def add(self, seconds: float, *, is_waiting: bool) -> None:
        if not is_waiting:
            self.watched_seconds += seconds
        elif not self.awaits_first_batch:
            self._add_wait(seconds)
        self.was_waiting = is_waiting

    def _add_wait(self, seconds: float) -> None:
        if not self.was_waiting:
            self._count_held_back()
            self.latest_wait_seconds = 0.0
        self.latest_wait_seconds += seconds
        self.held_back_seconds += seconds
        if self.latest_wait_seconds > _MOST_EXIT_SECONDS:
            self._count_held_back()

    def set_workers(self, workers: list[int]) -> None:
        """If one of them has gone, the wait that is held back was for its exit, and is dropped."""
        if set(self.workers) - set(workers):
            self.held_back_seconds = 0.0
        elif not self.was_waiting:
            self._count_held_back()
        if not workers:  # it gets no glances now, so the start of the next ones may go unnoticed
            self.awaits_first_batch, self.was_waiting = True, False
        self.workers = workers

    def _count_held_back(self) -> None:
        self.watched_seconds += self.held_back_seconds
        self.waited_seconds += self.held_back_seconds
        self.held_back_seconds = 0.0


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
        self._has_forked = False
        self._changes = Changes("role", "parent_pid")
        self._workers: dict[int, list[int]] = {}  # by their parent's PID
        self._parents: list[Reading] = []
        self._at, self._used_seconds = 0.0, 0.0

    def notice(self, newcomers: list[Reading]) -> None:
        self._has_forked = any(process.forked for process in newcomers)

    def glance(self, seconds: float) -> None:
        for trainer in self._trainers.values():
            if not (sleepers := trainer.sleepers):
                continue
            trainer.glanced_seconds += seconds
            is_waiting = not trainer.has_busy_gpu and _waits_for_input(sleepers, trainer.threads)
            if self._has_forked or (trainer.was_waiting and not is_waiting):
                trainer.awaits_first_batch = self._has_forked
            trainer.add(seconds, is_waiting=is_waiting)
        self._has_forked = False

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if self._changes.places(sample.processes) is None:
            self._workers = {}
            for process in sample.processes:
                if process.role == "worker":
                    self._workers.setdefault(process.parent_pid, []).append(process.pid)
        workers, known, self._trainers = self._workers, self._trainers, {}
        pids = {*workers, *(pid for pid, _ in known)}
        parents = [each for each in sample.processes if each.pid in pids]
        parents = [each for each in parents if each.pid in workers or each.id in known]
        can_tell = bool(parents) and self._can_tell(sample)
        for process in parents:
            trainer = known.get(process.id) or _Trainer(Threads(self.files, process.pid))
            self._trainers[process.id] = trainer
            trainer.threads.note_count(process.threads)
            team = [process.pid, *workers.get(process.pid, [])[:_PROCESSES_GLANCED_AT]]
            if not trainer.sleepers or trainer.sleepers.pids != team:
                trainer.sleepers = Sleepers(self.files, team) if team[1:] else None
            trainer.set_workers(team[1:])
            trainer.has_busy_gpu = _keeps_a_gpu_busy(sample, process.pid)
            if can_tell:
                process.watched_seconds = round(trainer.watched_seconds, 1)
                process.input_wait_seconds = round(trainer.waited_seconds, 1)
        loading = (each for each in self._trainers.values() if each.sleepers)
        is_early = any(each.glanced_seconds < _EARLY_SECONDS for each in loading)
        self.wants_more_glances = is_early and not self._is_idle(sample, parents)

    def _is_idle(self, sample: Sample, parents: list[Reading]) -> bool:
        """No trainer has run since the sample before, and little else, so no wait was brief."""
        used = sample.metrics.get("job.cpu.used_seconds", 0)
        is_quiet = used - self._used_seconds < (sample.monotonic - self._at) * _IDLE_CORES
        have_slept = len(parents) == len(self._parents) and all(
            map(operator.is_, parents, self._parents)
        )
        self._parents, self._at, self._used_seconds = parents, sample.monotonic, used
        return is_quiet and have_slept


def _waits_for_input(sleepers: Sleepers, threads: Threads) -> bool:
    waits = sleepers.read_waits()
    if (own := next(waits)) is None:
        return False
    if own == "message":  # beside idle workers, it waits for something other than them
        return None in waits
    # The lock may guard the queue of pinned batches, but it is just as often a wait for
    # another thread: backward on a GPU, for one, runs while the main thread sleeps.
    workers = list(waits)
    return workers.count(None) >= len(workers) * _MOST_WORKERS and not threads.any_at_work()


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
        for process in by_work:
            if process.id not in self._busiest:  # an idle one may have been the busiest before
                process.lock_wait_seconds = process.wakeups = None
        self.prevents_rest = bool(self._busiest)  # a rank's last seconds can tell who was awaited


def _keeps_a_gpu_busy(sample: Sample, pid: int) -> bool:
    """Utilisation counts every process on a GPU, so it says nothing of one that shares it."""
    own = (card for card in sample.devices if list(card.processes or ()) == [pid])
    return any(card.metrics.get("utilisation_ratio", 0) >= _BUSY_GPU for card in own)
