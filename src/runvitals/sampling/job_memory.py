"""A job's processes and their memory total: PSS when the budget allows, an estimate otherwise."""

import contextlib
import sys
import time
from collections.abc import Callable
from operator import attrgetter

import msgspec

from runvitals.core.snapshot import Metrics, ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sampling.estimate import NEGLIGIBLE, Estimate, Total
from runvitals.sampling.sources import Sources
from runvitals.sampling.sweep import Shares, Sweep
from runvitals.sources.processes import Reading, Usage

_SIZES = ("used", "unreclaimable", "anonymous", "lower_bound", "upper_bound", "disproved")
MEMORY_METRICS = ("job.memory.estimated", *(f"job.memory.{name}_bytes" for name in _SIZES))

_REFRESH_SECONDS = 10  # for a job whose counters stand still
# The share of the budget's credit that a sweep must leave. A sweep of a job that is still changing
# is soon out of date, so the last of the credit is kept for when the job has settled.
_RESERVE_IF_SETTLED, _RESERVE_IF_CHANGING, _RESERVE_IF_UNCHANGED = 0, 0.5, 1
_STILL = 0.0001  # of the total, from one sample to the next; slow copying is more than that

_SHARE_OF_A_CORE = 0.003  # in the long run
_CREDIT_SECONDS = 1.0  # the most that may be owed before a sweep
# While the estimate can be trusted, a sweep tells only how the total is divided among processes.
_SPARING_SHARE_OF_A_CORE, _SPARING_CREDIT_SECONDS = 0.0003, 0.25
_TRUSTED_DOUBT, _TRUSTED_DRIFT = 0.02, 0.25  # of the total
_NEW_HIGH, _NEW_HIGH_BYTES = 1.05, 8 << 20  # over a process's highest RSS at any sweep
_RESTING_SAMPLES = 30  # a job that stands still for this long may stay so until it ends
_COSTLY_RSS_BYTES = 8 << 30  # summed; a sweep of that takes about 50 ms
_PAUSE_PER_COST = 19  # even on credit, the job's mmap locks are left alone 95% of the time
_rss = attrgetter("rss_bytes")
_footprint = attrgetter("footprint_bytes")
_counters = attrgetter("vms_bytes", "rss_bytes", "shared_bytes")


class Measurement(msgspec.Struct, frozen=True):
    processes: list[Reading]  # zombies included
    metrics: Metrics
    basis: str = "counters"


class Budget:
    """How much CPU time reading PSS may take. It is borrowed, and repaid at a steady rate."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        share: float = _SHARE_OF_A_CORE,
        credit_seconds: float = _CREDIT_SECONDS,
    ) -> None:
        self._clock, self._share, self._credit_seconds = clock, share, credit_seconds
        self._repaid_at = self._resume_at = clock()

    def allows(self, *, reserve: float) -> bool:
        """`reserve` is the share of the credit to keep for a reading that matters more."""
        now = self._clock()
        owed_seconds = (self._repaid_at - now) * self._share
        return owed_seconds <= (1 - reserve) * self._credit_seconds and now >= self._resume_at

    def charge(self, cpu_seconds: float) -> None:
        now = self._clock()
        self._repaid_at = max(self._repaid_at, now) + cpu_seconds / self._share
        self._resume_at = now + cpu_seconds * _PAUSE_PER_COST


def sparing_budget() -> Budget:
    return Budget(share=_SPARING_SHARE_OF_A_CORE, credit_seconds=_SPARING_CREDIT_SECONDS)


class JobMemory:
    def __init__(
        self,
        sources: Sources,
        budget: Budget | None,
        patience_seconds: float | None,
        sparing: Budget | None = None,
    ) -> None:
        """No budget means no PSS. A sweep that takes longer than the patience is used later.

        `sparing` must also allow a sweep that the total does not need.
        """
        self._sources = sources
        self._budget, self._sparing = budget, sparing
        self._sweep_seconds = 0.0  # what the last one cost
        self._was_right = False  # the estimate, at the last sweep
        self._patience = patience_seconds
        self._sweep: Sweep | None = None
        self._estimate = Estimate(sources.pool)
        self._drift = self._still_samples = self._holder_count = 0
        self._has_waited = False  # for forks to end, at the last sample
        self._new_highs: dict[ProcessId, float] = {}
        self._shares: Shares = {}
        self._swept_at: float | None = None
        self._changes, self._holder_changes = Changes(), Changes()
        self._holders: list[Reading] = []
        self._fork_exits = False
        self._total = Total(Usage(), 0, 0, 0)
        self._are_swept = False  # the processes are those of the last sound sweep
        self.pss_is_refused = False
        self.is_near_limit = False  # then no sweep is spared

    @property
    def pss_age_seconds(self) -> float | None:
        return None if self._swept_at is None else time.monotonic() - self._swept_at

    def measure(self) -> Measurement | None:
        """None if the processes cannot be read."""
        if (processes := self._sources.processes.read()) is None:
            return None
        if any(map(_footprint, processes)):
            return _by_footprint(processes)
        self._follow(processes)
        total, exact, disproved = self._total, False, 0
        is_still = abs(total.drift - self._drift) <= sum(total.usage) * _STILL
        self._still_samples = self._still_samples + 1 if is_still else 0
        if not self._may_be_forking() and self._sweep is None and self._is_due(total):
            with contextlib.suppress(RuntimeError):  # with no thread to be had, we estimate
                self._sweep = Sweep(self._sources.tree, self._holders, self._fork_exits)
        if self._sweep and self._sweep.finished(self._patience):
            sweep, self._sweep = self._sweep, None
            if (processes := self._sources.processes.read()) is None:
                return None
            self._follow(processes)
            estimated = self._total
            total, exact = self._correct(sweep, self._holders, estimated)
            disproved = max(0, estimated.usage.anonymous - total.usage.anonymous)
            self._total = total
            self._holder_changes.forget()
            self._add_shares()
        self._drift = total.drift
        if not (holders := self._holders):
            return Measurement(processes, {})
        metrics, usage = _metrics(total, exact, disproved), total.usage
        if None not in [process.shmem_bytes for process in holders]:
            metrics["job.memory.unreclaimable_bytes"] = usage.anonymous + usage.shmem
            metrics["job.memory.anonymous_bytes"] = usage.anonymous
        return Measurement(processes, metrics, "counters" if self._swept_at is None else "pss")

    def _follow(self, processes: list[Reading]) -> None:
        if self._changes.places(processes) == []:
            return
        self._holders = _holders(processes)
        # A fork that is exiting shows no memory, but takes a share of the others' until it is done.
        # A sweep then proves only a lower bound, so it is made only if there is no better one.
        self._fork_exits = any(process.forked for process in processes if process.exiting)
        self._total = self._estimate.update(self._holders)
        self._add_shares()

    def _add_shares(self) -> None:
        if (changed := self._holder_changes.among(holders := self._holders)) is None:
            changed, self._are_swept = holders, self._shares.keys() == {p.id for p in holders}
        for process in changed:
            share = self._shares.get(process.id)
            process.pss_bytes = share.pss_bytes if share else None
            process.private_bytes = share.private_bytes if share else None

    def _may_be_forking(self) -> bool:
        """A fork spoils a sweep, so a recorder puts off a costly one for a sample after forks."""
        before, self._holder_count = self._holder_count, len(self._holders)
        has_more = self._sparing is not None and 0 < before < self._holder_count
        may_wait = has_more and not (self._has_waited or self.is_near_limit)
        self._has_waited = may_wait and sum(map(_rss, self._holders)) > _COSTLY_RSS_BYTES
        return self._has_waited

    def _is_due(self, total: Total) -> bool:
        if self._budget is None or not self._holders or (self._shares and self._fork_exits):
            return False
        if self._are_swept and self._is_spared(self._holders, total):
            return False
        if total.drift > sum(total.usage) * NEGLIGIBLE or not self._are_swept:
            reserve = _RESERVE_IF_SETTLED if self._still_samples else _RESERVE_IF_CHANGING
            return self._budget.allows(reserve=reserve)
        is_stale = (self.pss_age_seconds or 0) > _REFRESH_SECONDS
        return is_stale and self._budget.allows(reserve=_RESERVE_IF_UNCHANGED)

    def _is_spared(self, holders: list[Reading], total: Total) -> bool:
        """Whether a sweep can wait, since it would change neither the total nor anyone's peak."""
        price = min(1, self._sweep_seconds / _SPARING_CREDIT_SECONDS)  # the credit must cover it
        if self._sparing is None or self.is_near_limit or self._sparing.allows(reserve=price):
            return False
        if total.drift <= (size := sum(total.usage)) * NEGLIGIBLE:
            return True
        is_narrow = total.doubt <= size * _TRUSTED_DOUBT and total.drift <= size * _TRUSTED_DRIFT
        if not (is_narrow and self._was_right) or self._still_samples >= _RESTING_SAMPLES:
            return False
        return all((each.rss_bytes or 0) < self._new_highs[each.id] for each in holders)

    def _correct(self, sweep: Sweep, holders: list[Reading], before: Total) -> tuple[Total, bool]:
        """The total after a sweep, and whether it is that sweep's own."""
        self._sweep_seconds = sweep.cpu_seconds
        if self._budget:
            self._budget.charge(sweep.cpu_seconds)
        # A spell of needed sweeps would otherwise run up a debt that takes hours to repay.
        if self._sparing and self._sparing.allows(reserve=0):
            self._sparing.charge(sweep.cpu_seconds)
        self.pss_is_refused = not sweep.shares and sys.platform == "linux"
        if not (result := sweep.result(holders)).shares:
            return before, False
        self._estimate.correct(holders, result, before.usage)
        total = self._estimate.update(holders)
        size = sum(total.usage)
        self._was_right = result.is_sound and abs(size - sum(before.usage)) <= size * _TRUSTED_DOUBT
        if result.is_sound:
            self._shares, self._swept_at = result.shares, time.monotonic()
            highs = ((p.id, (p.rss_bytes or 0) * _NEW_HIGH + _NEW_HIGH_BYTES) for p in holders)
            self._new_highs = {key: max(high, self._new_highs.get(key, 0)) for key, high in highs}
        is_whole = result.is_sound and len(result.shares) == len(holders)
        doubt = total.drift + result.error.shmem + result.error.file
        return total, is_whole and doubt <= size * NEGLIGIBLE


def _metrics(total: Total, exact: bool, disproved: int = 0) -> Metrics:
    return {
        "job.memory.used_bytes": sum(total.usage),
        "job.memory.estimated": int(not exact),
        "job.memory.lower_bound_bytes": total.lower,
        "job.memory.upper_bound_bytes": total.upper,
        "job.memory.disproved_bytes": disproved,
    }


def _by_footprint(processes: list[Reading]) -> Measurement:
    """macOS charges each page to one process, and leaves out files that it can drop."""
    holders = _holders(processes)
    held = sum(process.footprint_bytes or process.rss_bytes or 0 for process in holders)
    metrics = _metrics(Total(Usage(held), held, held, 0), all(p.footprint_bytes for p in holders))
    return Measurement(processes, metrics | {"job.memory.unreclaimable_bytes": held}, "footprint")


def _holders(processes: list[Reading]) -> list[Reading]:
    """Those with memory of their own. Between vfork and exec, a child shows its parent's."""
    parent_pids = {process.parent_pid for process in processes}
    parents = {p.pid: _counters(p) for p in processes if p.pid in parent_pids}
    sizes = {rss for _, rss, _ in parents.values()}
    return [
        p
        for p in processes
        if p.rss_bytes is not None
        if p.rss_bytes not in sizes  # a quick test, which settles it for most
        or not (p.forked and p.shared_bytes and _counters(p) == parents.get(p.parent_pid))
    ]
