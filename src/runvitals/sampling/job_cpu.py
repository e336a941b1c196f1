"""A job's CPU time as one counter that never falls, however its processes come and go.

The kernel adds a child's whole life to the account of whoever waits for it. So the time already
counted for a process that has gone is about to turn up again, and only what turns up beyond that
is new. If it has not turned up by the next reading, it went to a process outside the job.
"""

from runvitals.core.snapshot import ProcessId
from runvitals.sources.processes import Reading

_REAPER: ProcessId = (0, 0.0)


class JobCpu:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._last: dict[ProcessId, tuple[float, float]] = {}  # own time, and children's
        self._expected = 0.0

    def update(self, processes: list[Reading], reaped_seconds: float = 0.0) -> float | None:
        """`reaped_seconds` is the account of the reaper above the job. None until any is seen."""
        now = {
            process.id: (process.cpu_seconds, process.children_cpu_seconds)
            for process in processes
            if process.cpu_seconds is not None
        }
        has_figures = bool(now)
        now[_REAPER] = 0.0, reaped_seconds
        gone = sum(sum(times) for key, times in self._last.items() if key not in now)
        turned_up = 0.0
        for key, (own, children) in now.items():
            own_before, children_before = self._last.get(key, (0.0, 0.0))
            if own > own_before:
                self._seconds += own - own_before
            if children > children_before:
                turned_up += children - children_before
        beyond = turned_up - self._expected - gone
        self._seconds += max(0, beyond)
        self._last, self._expected = now, min(gone, max(0, -beyond))
        return round(self._seconds, 3) if has_figures or self._seconds else None
