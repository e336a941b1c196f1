"""Asks the probes for torch's allocator figures, so that a job without marks has them too."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Sequence

from runvitals.core.allocation import Allocation
from runvitals.injob.probe.client import ask_for_allocations
from runvitals.recorder.background import in_background
from runvitals.recording.events import Allocated
from runvitals.sampling.sample import Sample
from runvitals.sources.devices import Card
from runvitals.sources.processes import Reading

# The pause is a share of the job's age, so that a short job has figures enough for a trend.
_SHARE_OF_AGE, _LEAST_SECONDS = 1 / 30, 0.9
_MOST_SECONDS, _MOST_UNCHANGED_SECONDS = 4.9, 29.9
_ANSWER_SECONDS = 2
_MOST_PROCESSES = 64


class AllocatorPoller:
    def __init__(self, started_monotonic: float, folders: Sequence[str]) -> None:
        self._started, self._folders = started_monotonic, folders
        self._events: deque[Allocated] = deque()
        self._asker: threading.Thread | None = None
        self._due = 0.0
        self._latest: dict[int, list[Allocation]] = {}

    def check(self, sample: Sample) -> None:
        """After each sample."""
        if not sample.devices or sample.monotonic < self._due:
            return
        if not (self._asker and self._asker.is_alive()) and (users := possible_users(sample)):
            pids = [process.pid for process in users[:_MOST_PROCESSES]]
            self._asker = in_background("allocations", lambda: self._ask(pids, sample.monotonic))

    def take(self) -> list[Allocated]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def _ask(self, pids: list[int], monotonic: float) -> None:
        answers = ask_for_allocations(pids, self._folders, _ANSWER_SECONDS)
        t = round(time.monotonic() - self._started, 3)
        for pid, allocations in answers.items():
            with contextlib.suppress(ValueError):
                self._events += [Allocated(t, pid, each) for each in allocations]
        most = _MOST_UNCHANGED_SECONDS if answers == self._latest else _MOST_SECONDS
        self._due = monotonic + min(max(_LEAST_SECONDS, t * _SHARE_OF_AGE), most)
        self._latest = answers


def possible_users(sample: Sample) -> list[Reading]:
    """The processes that a driver lists. Where it cannot tell, as in a container, any may be."""
    listed = {pid for card in sample.devices if card.used_by_job for pid in card.processes or ()}
    users = [process for process in sample.processes if process.pid in listed]
    if users or not any(map(_may_be_in_use, sample.devices)):
        return users
    # A fork cannot use its parent's GPU, but one that was spawned can.
    return [p for p in sample.processes if p.has_probe or (p.role == "worker" and not p.forked)]


def _may_be_in_use(card: Card) -> bool:
    return bool(card.used_by_job) or (card.used_by_job is None and card.processes != {})
