"""Writes down the scheduler's deadline, and says early that the run will not finish by then."""

import time

from runvitals.analysis.pace import Overrun, find_overrun
from runvitals.core.units import duration, slurm_time
from runvitals.recording.format import Deadline
from runvitals.recording.rollup import Rollup
from runvitals.sources import launcher
from runvitals.sources.deadline import DeadlineFinder, TimeLimit

_LEAD_SECONDS = 120
_SAME_SECONDS = 5  # answers about the same limit differ by their rounding
_SPARE = 1.1


class DeadlineRecorder:
    def __init__(self, environment: launcher.Environment) -> None:
        rank = launcher.rank(environment)
        self._is_first = rank is None or rank.number == 0
        self._finder = DeadlineFinder(environment, may_ask=self._is_first)
        self._written: Deadline | None = None
        self._suspected_at: float | None = None

    def take_records(self, t: float) -> list[Deadline]:
        limit, old = self._finder.check(_LEAD_SECONDS), self._written
        if limit and not (old and abs(old.time - limit.end_time) < _SAME_SECONDS):
            self._written = Deadline(t, limit.end_time, limit.source, limit.seconds)
            return [self._written]
        if old and self._finder.limit is None:
            self._written = None
            return [Deadline(t, old.time, "squeue", is_lifted=True)]
        return []

    def warning(self, rollup: Rollup) -> str | None:
        """Only the first rank's recorder has one, and only once Slurm has confirmed the limit."""
        if not (self._is_first and rollup.time and (limit := self._finder.limit)):
            return None
        left = limit.end_time - rollup.time
        if left <= 0 or not (overrun := find_overrun(rollup, rollup.t + left)):
            return None
        self._suspected_at = self._suspected_at or time.time()
        is_sure = self._finder.refresh(self._suspected_at) and limit is self._finder.limit
        return _wording(overrun, limit, left) if is_sure else None


def _wording(overrun: Overrun, limit: TimeLimit, left: float) -> str:
    text = f"at this pace the run will not finish in time: the time limit, in {duration(left)}, "
    text += f"comes at about step {overrun.step} of {overrun.total}"
    text += f", {duration(overrun.late_seconds)} too early"
    if limit.seconds is None:
        return text
    return f"{text}; --time={slurm_time((limit.seconds + overrun.late_seconds) * _SPARE)} would do"
