"""A job's CPU time as one counter that never falls, however its processes come and go.

The kernel adds a child's whole life to the account of whoever waits for it. So the time already
counted for a process that has gone is about to turn up again, and only what turns up beyond that
is new. If it has not turned up by the next reading, it went to a process outside the job.
"""

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sources.processes import Reading

_REAPER: ProcessId = (0, 0.0)


class JobCpu:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._last: dict[ProcessId, tuple[float, float]] = {}  # own time, and children's
        self._expected = 0.0
        self._changes = Changes()

    def update(self, processes: list[Reading], reaped_seconds: float = 0.0) -> float | None:
        """`reaped_seconds` is the account of the reaper above the job. None until any is seen."""
        changed = self._changes.among(processes)
        now = {
            process.id: (process.cpu_seconds, process.children_cpu_seconds)
            for process in (processes if changed is None else changed)
            if process.cpu_seconds is not None
        }
        now[_REAPER] = 0.0, reaped_seconds
        left = [key for key in self._last if key not in now] if changed is None else []
        gone = sum(sum(self._last.pop(key)) for key in left)
        turned_up = 0.0
        for key, (own, children) in now.items():
            own_before, children_before = self._last.get(key, (0.0, 0.0))
            if own > own_before:
                self._seconds += own - own_before
            if children > children_before:
                turned_up += children - children_before
        beyond = turned_up - self._expected - gone
        self._seconds += max(0, beyond)
        self._last |= now
        self._expected = min(gone, max(0, -beyond))
        return round(self._seconds, 3) if len(self._last) > 1 or self._seconds else None
