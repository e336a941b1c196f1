"""A job's CPU time as one counter that never falls, however its processes come and go.

The kernel adds a child's whole life to its parent's account when the parent waits for it. So
time already counted for a process that has gone is expected to turn up again in an ancestor's
account, and only what turns up beyond that is new.
"""

from collections import defaultdict

from runvitals.model.snapshot import ProcessId
from runvitals.sources.processes import Reading

_REAPER: ProcessId = (0, 0.0)


class JobCpu:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._last: dict[ProcessId, Reading] = {}
        self._accounts: dict[ProcessId, float] = {}  # children's time counted so far

    def update(self, processes: list[Reading], reaped_seconds: float = 0.0) -> float | None:
        """`reaped_seconds` is the account of the reaper above the job. None until any is seen."""
        now = {process.id: process for process in processes if process.cpu_seconds is not None}
        accounts = defaultdict(float, self._accounts)
        by_pid = {process.pid: process for process in self._last.values()}
        for key, gone in self._last.items():
            if key not in now:
                counted = (gone.cpu_seconds or 0) + accounts.pop(key, 0)
                accounts[_heir(gone, by_pid, now)] += counted

        for key, process in now.items():
            before = self._last[key].cpu_seconds if key in self._last else 0
            self._seconds += max(0, (process.cpu_seconds or 0) - (before or 0))
        reported = {key: process.children_cpu_seconds for key, process in now.items()}
        for key, seconds in (reported | {_REAPER: reaped_seconds}).items():
            self._seconds += max(0, seconds - accounts[key])
            accounts[key] = max(seconds, accounts[key])

        self._last, self._accounts = now, accounts
        return round(self._seconds, 3) if now or self._seconds else None


def _heir(gone: Reading, by_pid: dict[int, Reading], now: dict[ProcessId, Reading]) -> ProcessId:
    """The nearest ancestor that is still there."""
    for _ in by_pid:  # bounded, as reused PIDs could form a ring
        if (parent := by_pid.get(gone.parent_pid)) is None:
            break
        if parent.id in now:
            return parent.id
        gone = parent
    return _REAPER
