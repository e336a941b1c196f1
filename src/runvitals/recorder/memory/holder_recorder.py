"""Records what holds the memory of a process that keeps growing, beside the sampling."""

import math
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
from runvitals.recording.diagnostics import Holders, Importing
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
_LONGEST_START_UP_SECONDS = 900
_IMPORTING = re.compile("_find_and_load")
_STARTING = re.compile(
    r"_find_and_load|from_pretrained|_?load_(state_dict|checkpoint\w*|weights)|reset_parameters"
)


class HolderRecorder:
    def __init__(self, started_monotonic: float, folders: Sequence[str]) -> None:
        self._started, self._folders = started_monotonic, folders
        self._records: deque[Record] = deque()
        self._triggers, self._schedule = Triggers(), Schedule()
        self._walker: threading.Thread | None = None
        self._next_look = 0.0
        self._parent_tries, self._copying_t = _PARENT_TRIES, math.inf
        self._starting: list[int] = []  # the processes that were last seen importing or loading
        self._ready_t = 0.0

    def check(self, sample: Sample, reports: TorchReports, stream: Stream) -> None:
        """After each sample."""
        self._triggers.note(sample, reports)
        room = sample.metrics.get("job.memory.headroom_bytes", _LEAST_ROOM_BYTES)
        if room < _LEAST_ROOM_BYTES or (self._walker and self._walker.is_alive()):
            return
        t, step = self._t(sample.monotonic), stream.rollup.step
        if step is not None or t > _LONGEST_START_UP_SECONDS:
            self._starting = []
        pids = self._urgent(sample, stream, t)
        if not pids and t >= self._next_look:
            self._next_look = t + max(_LEAST_LOOK_SECONDS, min(t / _LOOKS_IN_A_RUN, 15))
            if self._starting:
                self._walker = in_background("holders", self._follow_start_up)
            else:
                pids = self._copied(sample, stream, t) or self._steady(sample, stream, t)
        if pids:
            processes = [process for process in sample.processes if process.pid in pids]
            self._walker = in_background("holders", lambda: self._walk(processes, step))

    def take_records(self) -> list[Record]:
        return [self._records.popleft() for _ in range(len(self._records))]

    def _urgent(self, sample: Sample, stream: Stream, t: float) -> list[int]:
        rises = self._triggers.urgent(sample, stream.rollup)
        rise = min(rises, key=lambda each: each.room or 0, default=None)
        if rise and rise.pids and self._schedule.admits_urgent(t, rise.room or 0):
            return rise.pids
        return []

    def _copied(self, sample: Sample, stream: Stream, t: float) -> list[int]:
        if self._parent_tries and (parents := self._triggers.copied_parents(sample, stream)):
            # An earlier walk may have come before the parent had made what is being copied.
            self._copying_t = min(self._copying_t, t)
            walks = (walk for walk in stream.rollup.history.holders if walk.t >= self._copying_t)
            is_walked = any(walk.census.pid in parents for walk in walks)
            self._parent_tries = 0 if is_walked else self._parent_tries - 1
            if not is_walked:
                return parents
        return []

    def _steady(self, sample: Sample, stream: Stream, t: float) -> list[int]:
        if not self._schedule.can_afford(t):
            return []
        rises = list(self._triggers.steady(sample, stream.rollup, self._ready_t))
        if not rises:
            return []
        pids = [pid for rise in rises[:2] for pid in rise.pids]
        seconds = min(rise.seconds for rise in rises)
        if self._schedule.is_due(t, seconds):
            return pids
        return [pid for pid in pids if pid in self._schedule.owed(t, seconds)]

    def _follow_start_up(self) -> None:
        """Until it ends, so that its growth is not taken for that of the job's work."""
        stacks = ask_for_stacks(self._starting, self._folders, _STACKS_SECONDS)
        self._starting = [pid for pid, each in stacks.items() if _is_in(_STARTING, each)]
        self._ready_t = self._t(time.monotonic())
        # Only imports are sure to be no leak. A sweep may load one model after another.
        if any(_is_in(_IMPORTING, each) for each in stacks.values()):
            self._records.append(Importing(self._ready_t))

    def _walk(self, processes: list[Reading], step: int | None) -> None:
        pids, t = [process.pid for process in processes], self._t(time.monotonic())
        if step is None:  # one that does not answer may be in a long import
            stacks = ask_for_stacks(pids, self._folders, _STACKS_SECONDS)
            pids = [pid for pid in pids if pid in stacks and not _is_in(_STARTING, stacks[pid])]
            # Workers may start anew in each epoch, while the job's work goes on.
            answered = (p.pid for p in processes if p.pid in stacks and p.role != "worker")
            self._starting = [] if pids else list(answered)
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
        self._schedule.note_walk(t, max(costs, default=0) or _UNANSWERED_SECONDS, censuses)

    def _t(self, monotonic: float) -> float:
        return round(monotonic - self._started, 3)


def _is_in(function: re.Pattern[str], stacks: ProcessStacks) -> bool:
    """With only libraries' code beneath it, since a job may do all its own work in an import."""
    for frame in reversed(stacks.threads[0].frames if stacks.threads else []):
        # Libraries run code from a "<string>" as they are imported, as for each dataclass.
        if frame.is_users_own and frame.file != "<string>":
            return False
        if function.fullmatch(frame.function):
            return True
    return False


def _held_bytes(process: Reading) -> int | None:
    if process.anonymous_bytes is None:
        return None
    return process.anonymous_bytes + (process.shmem_bytes or 0) + (process.swap_bytes or 0)
