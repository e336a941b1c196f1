"""A job's memory total between PSS sweeps, and the bounds that it lies within."""

from collections.abc import Callable, Sequence
from operator import sub
from typing import NamedTuple

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.anonymous import AnonymousMemory
from runvitals.sampling.bounds import Bounds, within
from runvitals.sampling.changes import Columns
from runvitals.sampling.sweep import NO_SWEEP, SweepResult
from runvitals.sources.linux.parse import PAGE_BYTES
from runvitals.sources.processes import Pool, Reading, Usage

NEGLIGIBLE = 0.01  # of the total
_NOTHING = Usage()
_POOL_ERROR, _POOL_ERROR_BYTES = 0.05, 16 << 20  # it is not read at the same moment as the job


class Total(msgspec.Struct, frozen=True):
    usage: Usage
    lower: int  # the bounds leave out doubt about mapped files, which the kernel can drop
    upper: int
    drift: int  # how far it may have moved since the sweep
    doubt: int = 0  # how far it may be off, mapped files included


class _Move(NamedTuple):
    """A process's resident memory, and how that has changed since the sweep."""

    anonymous: int
    shmem: int
    file: int
    shmem_rise: int
    file_rise: int
    distance: int


class _MappedMemory:
    """Shared memory or files. A rise in one process may be pages that another maps already."""

    def __init__(self, sizes: Sequence[int], lower: int, upper: int) -> None:
        self._total, self._lower, self._upper = sum(sizes), lower, upper
        self._outsiders_share = max(0, max(sizes, default=0) - lower)

    def update(self, sizes: Sequence[int], mapped: int) -> Bounds:
        """`mapped` is the sum of their rises since the sweep."""
        total = sum(sizes)
        unmapped = self._total + mapped - total
        largest = max(0, max(sizes, default=0) - self._outsiders_share)
        lower = self._lower - unmapped
        return Bounds(lower, lower, self._upper + mapped).within(largest, total)


class Estimate:
    def __init__(self, read_pool: Callable[[set[int]], Pool | None]) -> None:
        self._read_pool = read_pool
        self._anonymous = AnonymousMemory([], NO_SWEEP)
        self._shmem = self._file = _MappedMemory((), 0, 0)
        self._swept: dict[ProcessId, Usage] = {}
        self._moves = Columns(len(_Move._fields))
        self._charged_elsewhere: int | None = None  # None until the pool is compared with the job
        self._pool_has_others = False
        self._pool: Pool | None = None
        self._pool_as_of = 0, 0  # the job's RSS and faulted bytes when it was read

    def update(self, processes: list[Reading]) -> Total:
        moves = self._moves.of(processes, self._move)
        held, shmems, mapped, shmem_rises, file_rises, distances = moves
        anonymous = self._anonymous.update(processes, held)
        shmem = self._shmem.update(shmems, sum(shmem_rises))
        files = self._file.update(mapped, sum(file_rises))
        file = files.value
        doubt = anonymous.upper - anonymous.lower + shmem.upper - shmem.lower
        is_in_doubt = doubt > (anonymous.value + shmem.value + file) * NEGLIGIBLE
        wants_pool = is_in_doubt or self._charged_elsewhere is None
        if wants_pool and (pool := self._recent_pool(processes, anonymous.value * NEGLIGIBLE / 2)):
            anonymous = self._narrowed(anonymous, pool)
            shmem = shmem.within(0, max(shmem.lower, pool.shmem))

        usage = Usage(anonymous.value, shmem.value, file)
        lower, upper = anonymous.lower + shmem.lower + file, anonymous.upper + shmem.upper + file
        drift = abs(anonymous.upper - self._anonymous.measured) + sum(distances)
        return Total(usage, lower, upper, drift, upper - lower + files.upper - files.lower)

    def correct(self, processes: list[Reading], sweep: SweepResult, estimated: Usage) -> None:
        """Start again from a sweep. Within its margin of error, stay near `estimated`."""
        anonymous = AnonymousMemory(processes, sweep)
        held = [process.resident.anonymous for process in processes]
        if sweep.is_sound or anonymous.update(processes, held).value > estimated.anonymous:
            self._anonymous, self._charged_elsewhere = anonymous, None
        self._swept = {p.id: p.resident for p in processes if p.id in sweep.shares}
        self._moves.forget()

        def mapped(kind: int) -> _MappedMemory:
            pss, error = sweep.pss[kind], sweep.error[kind]
            sizes = [each[kind] for each in self._swept.values()]
            lower = within(estimated[kind], pss - error, pss + error)
            return _MappedMemory(sizes, lower, pss + error)

        self._shmem, self._file = mapped(1), mapped(2)

    def _move(self, process: Reading) -> _Move:
        now = process.resident
        _, shmem, file = rises = [*map(sub, now, self._swept.get(process.id, _NOTHING))]
        return _Move(*now, max(0, shmem), max(0, file), sum(map(abs, rises)))

    def _recent_pool(self, processes: list[Reading], slack: float) -> Pool | None:
        """It costs a reading of each neighbour, so it is kept while the job has hardly moved."""
        faults = sum(process.minor_faults or 0 for process in processes)  # 0 if they are unknown
        now = sum(process.rss_bytes or 0 for process in processes), faults * PAGE_BYTES
        moved = sum(map(abs, map(sub, now, self._pool_as_of)))
        if moved <= slack and faults and self._charged_elsewhere is not None:
            return self._pool and self._pool._replace(most=self._pool.most + moved)
        self._pool, self._pool_as_of = self._read_pool({each.pid for each in processes}), now
        return self._pool

    def _narrowed(self, anonymous: Bounds, pool: Pool) -> Bounds:
        error = int(anonymous.upper * _POOL_ERROR) + _POOL_ERROR_BYTES
        has_too_much = pool.least > anonymous.upper + error
        if self._charged_elsewhere is None:
            # Pages stay charged to the cgroup that a process has left, and a PID namespace can
            # hide neighbours. Both show best just after a sweep.
            self._charged_elsewhere = max(0, anonymous.lower - pool.most)
            self._pool_has_others = has_too_much
        least = 0 if has_too_much or self._pool_has_others else pool.least
        most = within(pool.most + self._charged_elsewhere, anonymous.lower, anonymous.upper)
        return anonymous.within(least, most)
