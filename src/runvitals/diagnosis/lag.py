"""Which ranks lag behind the others, by each of the signs that a recording may have.

A collective keeps ranks in step, so the slow one takes no longer over a step than the rest do.
What tells it from them is where its time goes.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from statistics import median_high, median_low
from typing import NamedTuple

from runvitals.diagnosis.case import Case
from runvitals.diagnosis.time_shares import Share, input_waits, phase_shares
from runvitals.recording.format import Life
from runvitals.recording.series import Trace

_LEAST_GAP, _LEAST_SECONDS = 0.2, 3
_GLANCE_NOISE = 0.4  # of a share that was glanced at for one second
_STRETCHES, _LEAST_STRETCHES = 5, 4  # a wait at one barrier, however long, is not in most of them
_FIRST_WAIT_SECONDS = 0.5
_LEAST_SHARE_OF_LIFE = 0.25
_LEAST_STEPS = 5


class Rank(NamedTuple):
    number: int
    case: Case
    life: Life


class Lag(NamedTuple):
    rank: Rank
    basis: str
    own: float  # a share of its time, or by the basis "steps" its steps a second
    usual: float
    seconds: float
    phase: str | None = None


def find_lags(ranks: list[Rank]) -> list[Lag]:
    """By the first sign that shows any."""
    for sign in (_by_input, _by_phases, _by_locks, _by_steps):
        if lags := list(sign(ranks)):
            return lags
    return []


def _by_input(ranks: list[Rank]) -> Iterator[Lag]:
    cases = {rank.case for rank in ranks}
    waits = {id(wait.life): wait for case in cases for wait in input_waits(case)}
    yield from _standing_out([(rank, waits.get(id(rank.life))) for rank in ranks])


def _by_phases(ranks: list[Rank]) -> Iterator[Lag]:
    """The phase that holds the collective is long in all but the slow rank. Of two ranks, then,
    each has a phase in which it is the slower, and a minority tells nothing."""
    shares = [phase_shares(rank.case, rank.life) for rank in ranks]
    for name in shares[0]:
        pairs = [(rank, own.get(name)) for rank, own in zip(ranks, shares, strict=True)]
        lags = list(_standing_out(pairs))
        if 0 < len(lags) < len(ranks) / 2:
            yield from (lag._replace(phase=name) for lag in lags)
            return


def _standing_out(pairs: list[tuple[Rank, Share | None]]) -> Iterator[Lag]:
    known = [(rank, share) for rank, share in pairs if share and share.of_seconds >= _LEAST_SECONDS]
    if len(known) < 2:
        return
    usual = median_low(share.share for _, share in known)
    for rank, (own, seconds, _, basis) in known:
        if own - usual >= (_least_glanced_gap(seconds) if basis == "wchan" else _LEAST_GAP):
            yield Lag(rank, basis, own, usual, seconds)


def _by_locks(ranks: list[Rank]) -> Iterator[Lag]:
    """On CPUs, a rank that waits for a peer sleeps on a lock. On a GPU it spins instead."""
    traces = [
        (rank, _Waits(trace, rank.case.stream.header.time))
        for rank in ranks
        if (trace := rank.life.traces.get("lock_wait_seconds")) and trace.points
    ]
    if len(traces) < 2 or any(map(_may_use_a_device, {rank.case for rank in ranks})):
        return
    born, end = max(w.times[0] for _, w in traces), min(w.times[-1] for _, w in traces)
    start = max(born, min(waits.first_time() for _, waits in traces))  # leaves imports behind
    seconds = end - start
    if seconds < max(_LEAST_SECONDS, (end - born) * _LEAST_SHARE_OF_LIFE):
        return
    edges = [start + seconds * n / _STRETCHES for n in range(_STRETCHES + 1)]
    spans = [(start, end), *itertools.pairwise(edges)]
    shares = [[waits.share(*span) for span in spans] for _, waits in traces]
    usual = [median_high(column) for column in zip(*shares, strict=True)]
    least = _least_glanced_gap(seconds)
    for (rank, _), own in zip(traces, shares, strict=True):
        overall, *gaps = (theirs - its for theirs, its in zip(usual, own, strict=True))
        if overall >= least and sum(gap >= least / 2 for gap in gaps) >= _LEAST_STRETCHES:
            yield Lag(rank, "locks", own[0], usual[0], seconds)


def _by_steps(ranks: list[Rank]) -> Iterator[Lag]:
    """Only ranks that do not wait for each other can differ in this."""
    paces = []
    for rank in ranks:
        progress = rank.case.history.progress.get(rank.life.process.pid)
        if progress and (first := progress.first_step) and (last := progress.last_step):
            steps, seconds = last.step - first.step, last.t - first.t
            if steps >= _LEAST_STEPS and seconds > 0:
                paces.append((rank, steps / seconds, seconds))
    usual = median_high([pace for _, pace, _ in paces] or [0])
    for rank, pace, seconds in paces:
        if seconds >= _LEAST_SECONDS and pace <= usual * (1 - _LEAST_GAP):
            yield Lag(rank, "steps", pace, usual, seconds)


class _Waits:
    """A rank's total wait at any time of day."""

    def __init__(self, trace: Trace, started: float) -> None:
        self.times = [started + point.t for point in trace.points]
        self._totals = [point.low for point in trace.points]

    def first_time(self) -> float:
        after = bisect.bisect_left(self._totals, self._totals[0] + _FIRST_WAIT_SECONDS)
        return self.times[after - 1] if after < len(self.times) else math.inf

    def share(self, start: float, end: float) -> float:
        return min(1, max(0, (self._at(end) - self._at(start)) / (end - start)))

    def _at(self, time: float) -> float:
        after = min(max(1, bisect.bisect(self.times, time)), len(self.times) - 1)
        (t0, t1), (low, high) = self.times[after - 1 :][:2], self._totals[after - 1 :][:2]
        return low + (high - low) * (time - t0) / (t1 - t0)


def _least_glanced_gap(seconds: float) -> float:
    return _LEAST_GAP + _GLANCE_NOISE / math.sqrt(seconds)


def _may_use_a_device(case: Case) -> bool:
    return any(life.device.used_by_job is not False for life in case.rollup.devices.values())
