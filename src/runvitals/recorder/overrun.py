"""Says early that the run will not finish within the scheduler's time limit."""

import time

from runvitals.analysis.pace import Overrun, find_overrun
from runvitals.core.units import duration, slurm_time
from runvitals.recorder.deadline import DeadlineRecorder
from runvitals.recording.rollup import Rollup
from runvitals.sources.deadline import TimeLimit

_SPARE = 1.1


class OverrunForecast:
    def __init__(self, deadline: DeadlineRecorder) -> None:
        self._is_first, self._finder = deadline.is_first, deadline.finder
        self._suspected_at: float | None = None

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
