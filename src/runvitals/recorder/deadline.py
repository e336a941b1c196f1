"""Writes down the scheduler's deadline, and each change to it."""

from runvitals.recording.format import Deadline
from runvitals.sources import launcher
from runvitals.sources.deadline import DeadlineFinder

_LEAD_SECONDS = 120
_SAME_SECONDS = 5  # answers about the same limit differ by their rounding


class DeadlineRecorder:
    def __init__(self, environment: launcher.Environment) -> None:
        rank = launcher.rank(environment)
        self.is_first = rank is None or rank.number == 0
        self.finder = DeadlineFinder(environment, may_ask=self.is_first)
        self._written: Deadline | None = None

    def take_records(self, t: float) -> list[Deadline]:
        limit, old = self.finder.check(_LEAD_SECONDS), self._written
        if limit and not (old and abs(old.time - limit.end_time) < _SAME_SECONDS):
            self._written = Deadline(t, limit.end_time, limit.source, limit.seconds)
            return [self._written]
        if old and self.finder.limit is None:
            self._written = None
            return [Deadline(t, old.time, "squeue", is_lifted=True)]
        return []
