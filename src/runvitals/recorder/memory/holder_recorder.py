"""Records what holds the memory of a process that keeps growing, beside the sampling."""

import re
import threading
import time
from collections import deque
from collections.abc import Sequence

from runvitals.core.stacks import ProcessStacks
from runvitals.injob.probe.client import ask_for_holders, ask_for_stacks
from runvitals.recorder.background import in_background
from runvitals.recorder.memory.schedule import Schedule
from runvitals.recorder.memory.triggers import Triggers
from runvitals.recording.diagnostics import Holders
from runvitals.recording.format import Record
from runvitals.recording.stream import Stream
from runvitals.sampling.sample import Sample
from runvitals.sources.allocators import TorchReports
from runvitals.sources.processes import Reading

_STACKS_SECONDS, _WALK_SECONDS = 10, 60
_LEAST_ROOM_BYTES = 24 << 20  # a walk takes some memory, and must not be what gets the job killed
_LOOKS_IN_A_RUN, _LEAST_LOOK_SECONDS = 60, 0.9  # a trend takes about a millisecond to fit
_UNANSWERED_SECONDS = 0.05  # what a walk is taken to have cost, if no probe answered
_PARENT_TRIES = 2
_LOADING = re.compile(
    r"_find_and_load|from_pretrained|_?load_(state_dict|checkpoint\w*|weights)|reset_parameters"
)


class HolderRecorder:
    def __init__(self, started_monotonic: float, folders: Sequence[str]) -> None:
        self._started, self._folders = started_monotonic, folders
        self._records: deque[Record] = deque()
        self._triggers, self._schedule = Triggers(), Schedule()
        self._walker: threading.Thread | None = None
        self._next_look = 0.0
        self._parent_tries = _PARENT_TRIES

    def check(self, sample: Sample, reports: TorchReports, stream: Stream) -> None:
        """After each sample."""
        self._triggers.note(sample, reports)
        room = sample.metrics.get("job.memory.headroom_bytes", _LEAST_ROOM_BYTES)
        if room < _LEAST_ROOM_BYTES or (self._walker and self._walker.is_alive()):
            return
        if pids := self._choose(sample, stream):
            processes = [process for process in sample.processes if process.pid in pids]
            step = stream.rollup.step
            self._walker = in_background("holders", lambda: self._walk(processes, step))

    def take_records(self) -> list[Record]:
        return [self._records.popleft() for _ in range(len(self._records))]

    def _choose(self, sample: Sample, stream: Stream) -> list[int]:
        schedule, rollup, t = self._schedule, stream.rollup, self._t(sample.monotonic)
        urgent = min(self._triggers.urgent(sample, rollup), key=lambda r: r.room or 0, default=None)
        if urgent and urgent.pids and schedule.admits_urgent(t, urgent.room or 0):
            return urgent.pids
        if t < self._next_look:
            return []
        self._next_look = t + max(_LEAST_LOOK_SECONDS, min(t / _LOOKS_IN_A_RUN, 15))
        if self._parent_tries and (parents := self._triggers.copied_parents(sample, stream)):
            is_walked = any(walk.census.pid in parents for walk in rollup.history.holders)
            self._parent_tries = 0 if is_walked else self._parent_tries - 1
            if not is_walked:
                return parents
        rises = list(self._triggers.steady(sample, rollup)) if schedule.can_afford(t) else []
        if rises and schedule.is_due(t, min(rise.seconds for rise in rises)):
            return [pid for rise in rises[:2] for pid in rise.pids]
        return []

    def _walk(self, processes: list[Reading], step: int | None) -> None:
        pids, t = [process.pid for process in processes], self._t(time.monotonic())
        if step is None:  # one that does not answer may be in a long import
            stacks = ask_for_stacks(pids, self._folders, _STACKS_SECONDS)
            pids = [pid for pid in pids if pid in stacks and not _is_starting(stacks[pid])]
        if not pids:
            self._schedule.note_start_up(t)
            return
        t = self._t(time.monotonic())
        censuses = ask_for_holders(pids, self._folders, _WALK_SECONDS)
        for process in processes:
            if census := censuses.get(process.pid):
                held = _held_bytes(process), process.device_memory_bytes
                self._records.append(Holders(t, census, *held, step))
        costs = (census.cpu_seconds for census in censuses.values())
        self._schedule.note_walk(t, max(costs, default=0) or _UNANSWERED_SECONDS)

    def _t(self, monotonic: float) -> float:
        return round(monotonic - self._started, 3)


def _is_starting(stacks: ProcessStacks) -> bool:
    """Whether a library is importing or loading. A job may do all its own work in an import."""
    for frame in reversed(stacks.threads[0].frames if stacks.threads else []):
        if frame.is_users_own:
            return False
        if _LOADING.fullmatch(frame.function):
            return True
    return False


def _held_bytes(process: Reading) -> int | None:
    if process.anonymous_bytes is None:
        return None
    return process.anonymous_bytes + (process.shmem_bytes or 0) + (process.swap_bytes or 0)
