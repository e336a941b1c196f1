"""How long each trainer waits for its workers or its peers, from where its thread is blocked."""

from dataclasses import dataclass, field

from runvitals.core.snapshot import ProcessId
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import read_wait, read_wakeups
from runvitals.sources.processes import Reading

_WORKERS_GLANCED_AT = 16
_MOST = 0.75
_EARLY_SECONDS = 20


@dataclass
class _Trainer:
    workers: list[int] = field(default_factory=list)
    glanced_seconds: float = 0.0
    watched_seconds: float = 0.0  # the part of that which counts
    waited_seconds: float = 0.0
    was_waiting: bool = False
    awaits_first_batch: bool = True  # new workers have to start up, which is no starvation


class Waits:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._trainers: dict[ProcessId, _Trainer] = {}
        self._lock_seconds: dict[ProcessId, float] = {}  # of the process that leads each rank
        self._locked: set[ProcessId] = set()  # at the last glance, which holds until the next

    @property
    def has_few_glances(self) -> bool:
        trainers = self._trainers.values()
        return any(each.workers and each.glanced_seconds < _EARLY_SECONDS for each in trainers)

    def glance(self, seconds: float, *, after_a_fork: bool) -> None:
        for key in self._locked & self._lock_seconds.keys():
            self._lock_seconds[key] += seconds
        self._locked = {
            key for key in self._lock_seconds if read_wait(self._files, key[0]) == "lock"
        }
        for (pid, _), trainer in self._trainers.items():
            if not trainer.workers:
                continue
            trainer.glanced_seconds += seconds
            is_waiting = self._is_waiting(pid, trainer.workers)
            if after_a_fork or (trainer.was_waiting and not is_waiting):
                trainer.awaits_first_batch = after_a_fork
            trainer.was_waiting = is_waiting
            if not (is_waiting and trainer.awaits_first_batch):
                trainer.watched_seconds += seconds
                trainer.waited_seconds += seconds * is_waiting

    def add_to(self, processes: list[Reading], seconds_since_glance: float) -> None:
        """Give the trainers their figures, and note who their workers now are."""
        workers: dict[int, list[int]] = {}
        for process in processes:
            if process.role == "worker":
                workers.setdefault(process.parent_pid, []).append(process.pid)
        known, self._trainers = self._trainers, {}
        for process in processes:
            if process.pid in workers or process.id in known:
                trainer = self._trainers[process.id] = known.get(process.id) or _Trainer()
                trainer.workers = workers.get(process.pid, [])[:_WORKERS_GLANCED_AT]
                process.watched_seconds = round(trainer.watched_seconds, 1)
                process.input_wait_seconds = round(trainer.waited_seconds, 1)
        self._add_ranks(processes, seconds_since_glance)

    def _add_ranks(self, processes: list[Reading], seconds_since_glance: float) -> None:
        candidates = (each for each in processes if each.rank is not None and each.role != "worker")
        by_work = sorted(candidates, key=lambda process: process.cpu_seconds or 0)
        known, self._lock_seconds = self._lock_seconds, {}
        for process in {process.rank: process for process in by_work}.values():
            seconds = self._lock_seconds[process.id] = known.get(process.id, 0.0)
            seconds += seconds_since_glance * (process.id in self._locked)
            process.lock_wait_seconds = round(seconds, 1)
            process.wakeups = read_wakeups(self._files, process.pid)

    def _is_waiting(self, pid: int, workers: list[int]) -> bool:
        """Beside idle workers it waits for something else, such as its GPU."""
        if (wait := read_wait(self._files, pid)) is None:
            return False
        busy = (read_wait(self._files, worker) is None for worker in workers)
        # A lock may be the queue of pinned batches, or anything else, so it needs more proof.
        return any(busy) if wait == "message" else sum(busy) >= len(workers) * _MOST
