"""Which PIDs were handed out lately, so that new children are found without walking the tree."""

import os
import time

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import number

_SETTLE_SECONDS = 0.05  # a PID is handed out a moment before /proc shows its process
_WALK_SECONDS = 10  # PIDs can wrap around, and a walk can miss a child while a sibling exits
_WALK_SECONDS_PER_MEMBER = 0.1  # between two such routine walks of a large job
_PIDS_PER_MEMBER = 16  # with more new PIDs than that, a walk is cheaper than checking each


class NewPids:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._trusted = files.live and _loadavg_is_the_kernels()
        self._settled = self._settling = 0
        self._settle_due = self._walk_due = -float("inf")
        self._unexamined = False

    def are_none(self) -> bool:
        """Whether `recent` would give nothing, as is usual. This is quicker than calling it."""
        if self._unexamined or time.monotonic() >= self._walk_due:
            return False
        return 0 < self._settled == self._settling == self._newest()

    def recent(self, members: int) -> range | None:
        """Every PID that may belong to a process not seen yet, or None if a walk is called for."""
        interrupted, self._unexamined = self._unexamined, True
        if not self._trusted:
            return None
        newest, settled, now = self._newest(), self._settled, time.monotonic()
        if now >= self._settle_due:
            self._settled, self._settling = self._settling, newest
            self._settle_due = now + _SETTLE_SECONDS
        at_most = (members + 1) * _PIDS_PER_MEMBER
        are_few = settled and 0 <= newest - settled <= at_most and not interrupted
        if are_few and now < self._walk_due:
            return range(settled + 1, newest + 1)
        is_precaution = are_few and self._walk_due > 0
        pause = members * _WALK_SECONDS_PER_MEMBER if is_precaution else 0
        self._walk_due = now + max(_WALK_SECONDS, pause)
        return None

    def call_for_walk(self) -> None:
        self._walk_due = -float("inf")

    def examined(self) -> None:
        """Until this is called, an error may have lost the PIDs that `recent` gave."""
        self._unexamined = False

    def _newest(self) -> int:
        """In this namespace. gVisor always says 0."""
        return number(self._files.optional("/proc/loadavg", often=True).rpartition(b" ")[2]) or 0


def _loadavg_is_the_kernels() -> bool:
    """lxcfs mounts its own, whose newest PID lags."""
    try:
        return os.stat("/proc/loadavg").st_dev == os.stat("/proc/self").st_dev
    except OSError:
        return False
