"""Carries a job's anonymous memory forward from a PSS sweep, or from nothing, on cheap counters.

A rise in a process's RSS is a rise in the total, but a fall may free nothing if a fork still has
those pages. Copy-on-write does not show in RSS at all: only page faults limit how much there was.
"""

from collections.abc import Sequence
from operator import add

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.bounds import Bounds, within
from runvitals.sampling.changes import Changes, Columns
from runvitals.sampling.sweep import SweepResult
from runvitals.sources.linux.parse import PAGE_BYTES
from runvitals.sources.processes import Reading, Share


class _Baseline(msgspec.Struct):
    """A process's anonymous memory when it was swept, or first seen."""

    image: tuple[int, bool]
    rss: int
    inherited: int  # shared by fork, so that a write would copy it
    private: int = 0
    pss: int = 0
    faults: int = 0


class AnonymousMemory:
    def __init__(self, processes: list[Reading], sweep: SweepResult) -> None:
        swept = [process for process in processes if process.id in sweep.shares]
        self._baselines = {
            p.id: _swept(p, sweep.shares[p.id], sweep.faults_before[p.id]) for p in swept
        }
        # Even a sweep that looks sound loses pages to a fork that is exiting or went unseen.
        total = max(_proven(swept, self._baselines), sweep.pss.anonymous if sweep.is_sound else 0)
        most = total if sweep.is_sound else sweep.pss.anonymous + sweep.error.anonymous
        self._base = Bounds(total, total, max(total, most))
        # A job that is itself a fork shares pages with a parent outside it.
        largest = max((baseline.rss for baseline in self._baselines.values()), default=0)
        self._outsiders_share = max(0, largest - total)
        self._changes = Changes("image", "forked")
        self._gains = Columns(len(Bounds._fields))
        self.measured = total

    def update(self, processes: list[Reading], sizes: Sequence[int]) -> Bounds:
        """`sizes` is the anonymous RSS of each."""
        if self._changes.places(processes) is None:
            self._follow(processes)
            self._gains.forget()
        gains = map(sum, self._gains.of(processes, self._gain))
        bounds = Bounds(*map(add, self._base, gains))
        largest = max(0, max(sizes, default=0) - self._outsiders_share)
        return bounds.within(largest, sum(sizes))

    def _gain(self, process: Reading) -> tuple[int, int, int]:
        """What it adds to the lower bound, the value and the upper bound."""
        baseline = self._baselines[process.id]
        grown, copied = process.resident.anonymous - baseline.rss, baseline.inherited
        if process.minor_faults is not None:
            faulted = (process.minor_faults - baseline.faults) * PAGE_BYTES
            copied = within(faulted - max(0, grown), 0, baseline.inherited)
        most = max(grown, baseline.inherited - baseline.rss) + copied
        return grown, max(grown, -baseline.private), most

    def _follow(self, processes: list[Reading]) -> None:
        """Take away those that have exited or called exec, and add the new."""
        present = {process.id: _image(process) for process in processes}
        for key in [key for key, each in self._baselines.items() if present.get(key) != each.image]:
            gone, (lower, value, upper) = self._baselines.pop(key), self._base
            upper -= gone.rss - gone.inherited
            self._base = Bounds(lower - gone.pss, value - gone.private, upper)
        earlier: dict[int, Reading] = {}
        for process in processes:
            if process.id not in self._baselines:
                inherited = self._inherited(process, earlier) if process.forked else 0
                self._baselines[process.id] = _Baseline(_image(process), inherited, inherited)
            earlier[process.pid] = process

    def _inherited(self, fork: Reading, earlier: dict[int, Reading]) -> int:
        """What a new fork shares with its parent or, if that is gone, with a sibling."""
        family = (other for other in earlier.values() if other.image == fork.image)
        if (origin := earlier.get(fork.parent_pid) or next(family, None)) is None:
            return 0
        rss, origin_baseline = fork.resident.anonymous, self._baselines[origin.id]
        inherited = min(rss, origin.resident.anonymous)
        origin_baseline.inherited = max(origin_baseline.inherited, inherited)
        # The parent may have freed what it handed to this fork and its siblings. That is at least
        # what the fork has not faulted in, and the parent's peak shows how much it can be.
        unfaulted, peak = rss - (fork.minor_faults or 0) * PAGE_BYTES, origin.peak_rss_bytes or 0
        handed_down = max(min(unfaulted, peak), min(rss, peak - (origin.shared_bytes or 0)))
        if handed_down > inherited:
            siblings = max((other.resident.anonymous for other in family), default=0)
            return max(inherited, min(handed_down, siblings))
        return inherited


def _swept(process: Reading, share: Share, faults: int) -> _Baseline:
    rss, shmem, file = share.resident or process.resident
    # The kernel does not say how much of the private memory is anonymous, so take the least.
    private, pss = share.private_bytes - shmem - file, share.pss_bytes
    if share.pss_anonymous_bytes is not None:
        pss = share.pss_anonymous_bytes
        private = max(share.private_bytes - (share.pss_bytes - pss), 2 * pss - rss)
    private = within(private, 0, rss)
    return _Baseline(_image(process), rss, rss - private, private, pss, faults)


def _proven(swept: list[Reading], baselines: dict[ProcessId, _Baseline]) -> int:
    """All that is private, and the largest shared part of each family of forks."""
    shared = {process.image: 0 for process in swept if not process.forked}
    for process in swept:
        if process.image in shared:  # the others share with a parent outside the job
            shared[process.image] = max(shared[process.image], baselines[process.id].inherited)
    return sum(baseline.private for baseline in baselines.values()) + sum(shared.values())


def _image(process: Reading) -> tuple[int, bool]:
    return process.image, process.forked
