"""One reading of every process's PSS, and how far the sum of those readings may be off."""

import time

import msgspec

from runvitals.core.errors import reason_for
from runvitals.core.snapshot import ProcessId
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.sampling.bounds import within
from runvitals.sources.processes import Reading, Share, Tree, Usage

_TOLERANCE = 0.02  # the share of the total that may move between processes during a sweep

Shares = dict[ProcessId, Share]


class SweepResult(msgspec.Struct, frozen=True):
    shares: Shares  # of the processes that are still there
    faults_before: dict[ProcessId, int]
    pss: Usage = Usage()
    error: Usage = Usage()

    @property
    def is_sound(self) -> bool:
        """Whether its anonymous memory may be added up."""
        return bool(self.shares) and self.error.anonymous <= sum(self.pss) * _TOLERANCE


NO_SWEEP = SweepResult({}, {})


class Sweep:
    """Runs on a thread of its own, since one process can take seconds or wait on a lock."""

    def __init__(self, tree: Tree, processes: list[Reading], fork_exits: bool = False) -> None:
        self.shares: Shares = {}
        self.cpu_seconds = 0.0
        self._fork_exits = fork_exits
        self._before = {process.id: process for process in processes}
        self._thread = start_thread("runvitals-pss", self._read, tree)

    def finished(self, patience_seconds: float | None) -> bool:
        self._thread.join(patience_seconds)
        return not self._thread.is_alive()

    def result(self, after: list[Reading]) -> SweepResult:
        """A page is divided anew whenever a process gains or loses it, so PSS from before that
        and PSS from after it count some pages twice and others not at all."""
        now = {process.id: process for process in after}
        errors = [_unread(p, None) for p in after if p.id not in self._before]
        kept = {}
        for key, old in self._before.items():
            new, share = now.get(key), self.shares.get(key)
            if share and new and (new.image, new.forked) == (old.image, old.forked):
                kept[key] = share
                errors.append(_error(old, share, new))
            else:
                errors.append(_unread(old, share))
        if not kept or self._is_faked():
            return NO_SWEEP
        faults = {key: self._before[key].minor_faults or 0 for key in kept}
        largest = Usage(*map(max, zip(*(now[key].resident for key in kept), strict=True)))
        errors += [largest] * self._fork_exits
        error = Usage(*map(sum, zip(*errors, strict=True)))
        return SweepResult(kept, faults, _by_kind(kept, largest), error)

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


def _unread(process: Reading, share: Share | None) -> Usage:
    """One that is left out of the sum may still have taken a share of others' pages."""
    return process.resident._replace(anonymous=_inherited(process, share))


def _error(old: Reading, share: Share, new: Reading) -> Usage:
    """Each time that a process maps or unmaps a page, the sum can be off by half of that page."""
    before, after = old.resident, new.resident
    steps = zip(before, share.resident or after, after, strict=True)
    _, shmem, file = ((abs(b - a) + abs(c - b)) // 2 for a, b, c in steps)
    return Usage(within(before.anonymous - after.anonymous, 0, _inherited(old, share)), shmem, file)


def _inherited(process: Reading, share: Share | None) -> int:
    """The most of its anonymous PSS that can be of pages that others have too."""
    anonymous = process.resident.anonymous
    if share is None:
        return anonymous if process.forked else 0
    return within(share.pss_bytes - share.private_bytes, 0, anonymous)


def _by_kind(shares: Shares, largest: Usage) -> Usage:
    total = sum(share.pss_bytes for share in shares.values())
    if all(share.pss_anonymous_bytes is not None for share in shares.values()):
        anonymous = sum(share.pss_anonymous_bytes or 0 for share in shares.values())
        shmem = sum(share.pss_shmem_bytes or 0 for share in shares.values())
    else:  # older kernels and psutil do not divide PSS by kind
        shmem = min(largest.shmem, total)
        anonymous = within(total - shmem - largest.file, largest.anonymous, total - shmem)
    return Usage(anonymous, shmem, max(0, total - anonymous - shmem))
