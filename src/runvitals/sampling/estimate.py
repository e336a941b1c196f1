"""Carries a job's memory total forward from a PSS sweep, or from nothing, on cheap counters.

A change in a process's anonymous RSS is a change in the total. Copy-on-write is not in RSS at
all: page faults bound how much of it there can have been, and the anonymous total of the cgroup
(the pool) says how much of that there was.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.sweep import Shares
from runvitals.sources.linux.parse import PAGE_BYTES
from runvitals.sources.processes import Reading, Share


class Usage(NamedTuple):
    """Bytes, with each page counted once."""

    anonymous: int
    shmem: int
    file: int


@dataclass
class _Start:
    """A process when it was swept, or first seen."""

    image: tuple[int, bool]
    counters: Usage
    private: int = 0  # the anonymous memory that its exit gives back
    inherited: int = 0  # the anonymous memory that a write would copy
    faults: int = 0


class Estimate:
    def __init__(
        self, shares: Shares, processes: list[Reading], pool: float | None, *, sound: bool = True
    ) -> None:
        """Of a sweep that is not sound, only what it proves is taken."""
        swept = [process for process in processes if process.id in shares]
        self._starts = {process.id: _swept(process, shares[process.id]) for process in swept}
        self._largest = _largest([start.counters for start in self._starts.values()])
        summed = _split(shares, self._largest)
        # Even a sweep that looks sound loses pages to a fork that is exiting or went unseen.
        least = _least_anonymous(swept, self._starts)
        self.measured = summed._replace(anonymous=max(least, summed.anonymous if sound else 0))
        self._anonymous = self.measured.anonymous
        self._outside: float | None = None  # what others hold of the pool
        self.drift_bytes = 0  # how far the counters have moved since the sweep
        self.update(processes, pool)

    def update(self, processes: list[Reading], pool: float | None) -> Usage:
        self._follow(processes)
        now = [_counters(process) for process in processes]
        least = likely = most = self._anonymous
        self.drift_bytes = abs(self._anonymous - self.measured.anonymous)
        for process, counters in zip(processes, now, strict=True):
            start = self._starts[process.id]
            grown = counters.anonymous - start.counters.anonymous
            kept = max(grown, -start.private)  # inherited pages outlive one process's use of them
            copied = start.inherited
            if process.minor_faults is not None:
                faulted = (process.minor_faults - start.faults) * PAGE_BYTES
                copied = _within(faulted - max(0, grown), 0, start.inherited)
            least, likely, most = least + grown, likely + kept, most + kept + copied
            self.drift_bytes += sum(
                abs(a - b) for a, b in zip(counters, start.counters, strict=True)
            )

        anonymous = likely
        if pool is not None:
            if self._outside is None:
                self._outside = pool - likely
            anonymous = _within(int(pool - self._outside), least, most)
        self.drift_bytes += most - likely if pool is None else abs(anonymous - likely)

        # Processes of one job mostly map the same files, so the largest mapping stands for all.
        largest, summed = _largest(now), Usage(*map(sum, zip(*now, Usage(0, 0, 0), strict=True)))
        shmem = self.measured.shmem + largest.shmem - self._largest.shmem
        file = self.measured.file + largest.file - self._largest.file
        # A job that is itself a fork shares pages with a parent outside it.
        outsiders_share = max(0, self._largest.anonymous - self.measured.anonymous)
        return Usage(
            _within(anonymous, largest.anonymous - outsiders_share, summed.anonymous),
            _within(shmem, 0, summed.shmem),
            _within(file, 0, summed.file),
        )

    def _follow(self, processes: list[Reading]) -> None:
        present = {process.id: _image(process) for process in processes}
        for key in [key for key, start in self._starts.items() if present.get(key) != start.image]:
            self._anonymous -= self._starts.pop(key).private
        earlier: dict[int, Reading] = {}
        for process in processes:
            if process.id not in self._starts:
                self._starts[process.id] = self._newcomer(process, earlier)
            earlier[process.pid] = process

    def _newcomer(self, process: Reading, earlier: dict[int, Reading]) -> _Start:
        inherited, anonymous = 0, _counters(process).anonymous

        def kin() -> Iterator[Reading]:  # lazily: a large tree has many newcomers at once
            return (other for other in earlier.values() if other.image == process.image)

        if process.forked and (donor := earlier.get(process.parent_pid) or next(kin(), None)):
            inherited = min(anonymous, _counters(donor).anonymous)
            donor_start = self._starts[donor.id]
            donor_start.inherited = max(donor_start.inherited, inherited)
            # The parent may have let go of what it handed to this child and its siblings.
            unfaulted = anonymous - (process.minor_faults or 0) * PAGE_BYTES
            if (possible := min(unfaulted, donor.peak_rss_bytes or 0)) > inherited:
                siblings = max((_counters(other).anonymous for other in kin()), default=0)
                inherited = max(inherited, min(possible, siblings))
        return _Start(_image(process), Usage(inherited, 0, 0), inherited=inherited)


def _swept(process: Reading, share: Share) -> _Start:
    counters = _counters(process)
    if share.anonymous_bytes is not None:  # nearer in time to its PSS
        counters = counters._replace(anonymous=share.anonymous_bytes)
    # The kernel does not say how much of the private memory is anonymous, so take the least.
    private = share.private_bytes - counters.shmem - counters.file
    if (pss := share.pss_anonymous_bytes) is not None:
        private = max(share.private_bytes - (share.pss_bytes - pss), 2 * pss - counters.anonymous)
    private = _within(private, 0, counters.anonymous)
    inherited = counters.anonymous - private
    return _Start(_image(process), counters, private, inherited, process.minor_faults or 0)


def _least_anonymous(swept: list[Reading], starts: dict[ProcessId, _Start]) -> int:
    """All that is private, and the largest shared part of each family of forks."""
    shared = {process.image: 0 for process in swept if not process.forked}
    for process in swept:
        if process.image in shared:  # the others share with a parent outside the job
            shared[process.image] = max(shared[process.image], starts[process.id].inherited)
    return sum(start.private for start in starts.values()) + sum(shared.values())


def _split(shares: Shares, largest: Usage) -> Usage:
    total = sum(share.pss_bytes for share in shares.values())
    if all(share.pss_anonymous_bytes is not None for share in shares.values()):
        anonymous = sum(share.pss_anonymous_bytes or 0 for share in shares.values())
        shmem = sum(share.pss_shmem_bytes or 0 for share in shares.values())
    else:  # older kernels and psutil do not divide PSS by kind
        shmem = min(largest.shmem, total)
        anonymous = _within(total - shmem - largest.file, largest.anonymous, total - shmem)
    return Usage(anonymous, shmem, max(0, total - anonymous - shmem))


def _counters(process: Reading) -> Usage:
    shared, shmem = process.shared_bytes or 0, process.shmem_bytes or 0
    return Usage(max(0, (process.rss_bytes or 0) - shared), shmem, shared - shmem)


def _largest(usages: list[Usage]) -> Usage:
    return Usage(*map(max, zip(*usages, Usage(0, 0, 0), strict=True)))


def _image(process: Reading) -> tuple[int, bool]:
    return process.image, process.forked


def _within(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
