"""One reading of every process's PSS, and whether those readings may be added up."""

import time

from runvitals.core.errors import reason_for
from runvitals.core.snapshot import ProcessId
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.sources.processes import Reading, Share, Tree

_TOLERANCE = 0.02  # of the total, that may have changed hands during a sweep

Shares = dict[ProcessId, Share]


class Sweep:
    """Runs on a thread of its own, since one process can take seconds or wait on a lock."""

    def __init__(self, tree: Tree, processes: list[Reading]) -> None:
        self.shares: Shares = {}
        self.cpu_seconds = 0.0
        self._before = {process.id: process for process in processes}
        self._thread = start_thread("runvitals-pss", self._read, tree)

    def finished(self, patience_seconds: float | None) -> bool:
        self._thread.join(patience_seconds)
        return not self._thread.is_alive()

    def result(self, after: list[Reading]) -> tuple[Shares, bool]:
        """The shares of those still there, and whether they may be added up.

        A fork, exec or exit divides shared pages anew, so PSS from before it and PSS from after
        it count some pages twice and others not at all.
        """
        now = {process.id: process for process in after if process.rss_bytes is not None}
        moved = sum(p.rss_bytes or 0 for p in now.values() if p.forked and p.id not in self._before)
        kept = {}
        for key, old in self._before.items():
            new, share = now.get(key), self.shares.get(key)
            if new and (new.image, new.forked) == (old.image, old.forked):
                released = (old.rss_bytes or 0) - (new.rss_bytes or 0)
                moved += max(0, min(released, _in_common(old, share)))
                if share:
                    kept[key] = share
            else:
                moved += _in_common(old, share)
        total = sum(share.pss_bytes for share in kept.values())
        if not kept or self._is_faked():
            return {}, False
        return kept, moved <= total * _TOLERANCE

    def _is_faked(self) -> bool:
        """gVisor gives RSS for PSS and calls every page private, which no real fork does."""
        pids = {pid for pid, _ in self.shares}
        has_fork = any(p.forked and {p.pid, p.parent_pid} <= pids for p in self._before.values())
        return has_fork and all(s.pss_bytes == s.private_bytes for s in self.shares.values())

    def _read(self, tree: Tree) -> None:
        started = time.thread_time()
        try:
            for key, process in self._before.items():
                if share := tree.share(process.pid):
                    self.shares[key] = share
        except Exception as error:
            warn_once("pss", f"cannot read PSS ({reason_for(error)})")
            self.shares.clear()
        self.cpu_seconds = time.thread_time() - started


def _in_common(process: Reading, share: Share | None) -> int:
    """How much of a process's memory others may be mapping too."""
    if share:
        return max(0, share.pss_bytes - share.private_bytes)
    return (process.rss_bytes if process.forked else process.shmem_bytes) or 0
