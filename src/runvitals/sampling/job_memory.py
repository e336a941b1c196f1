"""A job's processes and their memory total: PSS when the budget allows, an estimate otherwise."""

import contextlib
import sys
import time
from typing import NamedTuple

from runvitals.core.snapshot import Metrics
from runvitals.sampling.budget import Budget
from runvitals.sampling.estimate import Estimate, Usage
from runvitals.sampling.sources import Sources
from runvitals.sampling.sweep import Shares, Sweep
from runvitals.sources.processes import Reading

_URGENT_DRIFT = 0.01  # of the total
_REFRESH_SECONDS = 10  # for a job whose counters stand still


class Measurement(NamedTuple):
    processes: list[Reading]  # zombies included
    metrics: Metrics
    basis: str = "counters"


class JobMemory:
    def __init__(
        self, sources: Sources, budget: Budget | None, patience_seconds: float | None
    ) -> None:
        """No budget means no PSS. A sweep that outlasts our patience is picked up later."""
        self._sources = sources
        self._budget = budget
        self._patience = patience_seconds
        self._sweep: Sweep | None = None
        self._estimate: Estimate | None = None
        self._shares: Shares = {}
        self._swept_at: float | None = None
        self.pss_is_refused = False

    @property
    def pss_age_seconds(self) -> float | None:
        return None if self._swept_at is None else time.monotonic() - self._swept_at

    def measure(self) -> Measurement | None:
        """None if the processes cannot be read."""
        if (processes := self._sources.processes.read()) is None:
            return None
        if any(process.footprint_bytes for process in processes):
            return _by_footprint(processes)
        usage, exact = self._carry_forward(processes), False
        if self._sweep is None and self._is_due(processes, usage):
            self._start_sweep(processes)
        if self._sweep and self._sweep.finished(self._patience):
            sweep, self._sweep = self._sweep, None
            if (processes := self._sources.processes.read()) is None:
                return None
            usage, exact = self._settle(sweep, processes)

        holders = _holders(processes)
        for process in holders:
            if share := self._shares.get(process.id):
                process.pss_bytes, process.private_bytes = share.pss_bytes, share.private_bytes
        if not holders:
            return Measurement(processes, {})
        metrics: Metrics = {
            "job.memory.used_bytes": sum(usage),
            "job.memory.estimated": int(not exact),
        }
        if all(process.shmem_bytes is not None for process in holders):
            metrics["job.memory.unreclaimable_bytes"] = usage.anonymous + usage.shmem
            metrics["job.memory.anonymous_bytes"] = usage.anonymous
        return Measurement(processes, metrics, "counters" if self._swept_at is None else "pss")

    def _carry_forward(self, processes: list[Reading]) -> Usage:
        holders, pool = _holders(processes), self._sources.anonymous_pool()
        self._estimate = self._estimate or Estimate({}, holders, pool)
        return self._estimate.update(holders, pool)

    def _is_due(self, processes: list[Reading], usage: Usage) -> bool:
        holders = _holders(processes)
        if self._budget is None or self._estimate is None or not holders:
            return False
        age = self.pss_age_seconds
        has_drifted = self._estimate.drift_bytes > sum(usage) * _URGENT_DRIFT
        urgent = has_drifted or self._shares.keys() != {process.id for process in holders}
        stale = age is None or age > _REFRESH_SECONDS
        return (urgent or stale) and self._budget.allows(urgent=urgent)

    def _start_sweep(self, processes: list[Reading]) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can be started, so the estimate goes on
            self._sweep = Sweep(self._sources.tree, _holders(processes))

    def _settle(self, sweep: Sweep, processes: list[Reading]) -> tuple[Usage, bool]:
        """The total after a sweep, and whether it is that sweep's own."""
        if self._budget:
            self._budget.charge(sweep.cpu_seconds)
        self.pss_is_refused = not sweep.shares and sys.platform == "linux"
        holders = _holders(processes)
        shares, sound = sweep.result(holders)
        pool = self._sources.anonymous_pool()
        estimate = Estimate(shares, holders, pool, sound=sound)
        if not sound:  # it may still prove more than the counters knew of
            carried, proved = self._carry_forward(processes), estimate.update(holders, pool)
            if proved.anonymous <= carried.anonymous:
                return carried, False
            self._estimate = estimate
            return proved, False
        self._estimate, self._shares, self._swept_at = estimate, shares, time.monotonic()
        still = estimate.drift_bytes <= sum(estimate.measured) * _URGENT_DRIFT
        if still and len(shares) == len(holders):
            return estimate.measured, True
        return estimate.update(holders, pool), False


def _by_footprint(processes: list[Reading]) -> Measurement:
    """macOS charges each page to one process, and leaves out files that it can drop."""
    holders = _holders(processes)
    total = sum(process.footprint_bytes or process.rss_bytes or 0 for process in holders)
    metrics: Metrics = {
        "job.memory.used_bytes": total,
        "job.memory.unreclaimable_bytes": total,
        "job.memory.estimated": int(not all(process.footprint_bytes for process in holders)),
    }
    return Measurement(processes, metrics, "footprint")


def _holders(processes: list[Reading]) -> list[Reading]:
    """Those with memory of their own. Between vfork and exec, a child shows its parent's."""
    counters = {p.pid: (p.vms_bytes, p.rss_bytes, p.shared_bytes) for p in processes}
    return [
        p
        for p in processes
        if p.rss_bytes is not None
        and not (p.forked and p.shared_bytes and counters[p.pid] == counters.get(p.parent_pid))
    ]
