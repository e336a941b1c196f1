"""Which ranks lag behind the others, by each of the signs that a recording may have.

A collective keeps ranks in step, so the slow one takes no longer over a step than the rest do.
What tells it from them is where its time goes.
"""

import bisect
import itertools
import math
import re
from collections.abc import Iterator
from statistics import median_high, median_low
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.time_shares import TimeShare, input_waits, phase_shares
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_LEAST_GAP, _LEAST_SECONDS = 0.2, 3
_SAMPLING_NOISE = 0.4  # of a share that was estimated from `wchan` over one second
_STRETCHES, _LEAST_STRETCHES = 5, 4  # a wait at one barrier, however long, is not in most of them
_FIRST_WAIT_SECONDS = 0.5
_LEAST_SHARE_OF_LIFE = 0.25
_LEAST_STEPS = 5
_OF_A_COLLECTIVE = re.compile("backward|sync|reduce|gather|barrier|comm|wait|optim|step", re.I)
_LAST_WAIT_SECONDS, _BLOCKED, _NOT_BLOCKED = 4, 0.9, 0.2


class RankProcess(NamedTuple):
    number: int
    case: Case
    life: Life


class Lag(NamedTuple):
    rank: RankProcess
    basis: str
    own: float  # a share of its time, or by the basis "steps" its steps a second
    usual: float  # the same of the median rank
    seconds: float
    phase: str | None = None


def find_lags(ranks: list[RankProcess]) -> list[Lag]:
    """The lagging ranks, by the first sign that shows any. More exact signs are tried first."""
    for sign in (_by_input, _by_phases, _by_locks, _by_steps):
        if lags := list(sign(ranks)):
            return lags
    return []


def all_ranks(case: Case) -> list[RankProcess]:
    """The ranks of all the attempt's streams."""
    cases = case.timeline.cases
    return [RankProcess(n, c, life) for c in cases for n, life in c.stream.trainers.items()]


def awaited_by(life: Life, ranks: list[RankProcess], time: float) -> list[RankProcess]:
    """The ranks that were not waiting, if this one had been blocked up to its death."""
    waits = _counters(ranks, "lock_wait_seconds")
    own = next((counter for rank, counter in waits if rank.life is life), None)
    if own is None:
        return []
    end = min(time, own.times[-1]) - 1  # it stops waiting a moment before it exits
    span = end - _LAST_WAIT_SECONDS, end
    if own.times[0] > span[0] or own.rate(*span) < _BLOCKED:
        return []
    return [r for r, each in waits if each.times[-1] >= end and each.rate(*span) < _NOT_BLOCKED]


def _by_input(ranks: list[RankProcess]) -> Iterator[Lag]:
    cases = {rank.case for rank in ranks}
    waits = {id(wait.life): wait for case in cases for wait in input_waits(case)}
    yield from _standing_out([(rank, waits.get(id(rank.life))) for rank in ranks])


def _by_phases(ranks: list[RankProcess]) -> Iterator[Lag]:
    """The ranks that spend longer in a phase. In a collective's, it is the quick ones that do."""
    shares = [phase_shares(rank.case, rank.life) for rank in ranks]
    waits = _counters(ranks, "lock_wait_seconds")
    locked = {id(rank.life): each.rate(each.times[0], each.times[-1]) for rank, each in waits}
    most_locked = median_low(locked.values() or [0]) + _LEAST_GAP / 2
    for name in itertools.filterfalse(_OF_A_COLLECTIVE.search, shares[0]):
        pairs = [(rank, own.get(name)) for rank, own in zip(ranks, shares, strict=True)]
        slow = _standing_out(pairs)
        lags = [lag for lag in slow if locked.get(id(lag.rank.life), 0) <= most_locked]
        if 0 < len(lags) < len(ranks) / 2:
            yield from (lag._replace(phase=name) for lag in lags)
            return


def _standing_out(pairs: list[tuple[RankProcess, TimeShare | None]]) -> Iterator[Lag]:
    known = [(rank, share) for rank, share in pairs if share and share.of_seconds >= _LEAST_SECONDS]
    if len(known) < 2:
        return
    usual = median_low(share.share for _, share in known)
    for rank, (own, seconds, _, basis) in known:
        if own - usual >= (_least_sampled_gap(seconds) if basis == "wchan" else _LEAST_GAP):
            yield Lag(rank, basis, own, usual, seconds)


def _by_locks(ranks: list[RankProcess]) -> Iterator[Lag]:
    """The slow rank is the one that is seldom blocked, while the others wait for it."""
    waits = _counters(ranks, "lock_wait_seconds")
    if len(waits) < 2:
        return
    born, end = max(w.times[0] for _, w in waits), min(w.times[-1] for _, w in waits)
    first_wait = min(each.time_of_rise(_FIRST_WAIT_SECONDS) for _, each in waits)
    start = max(born, first_wait)  # leaves imports behind
    seconds = end - start
    if seconds < max(_LEAST_SECONDS, (end - born) * _LEAST_SHARE_OF_LIFE):
        return
    edges = [start + seconds * n / _STRETCHES for n in range(_STRETCHES + 1)]
    spans = [(start, end), *itertools.pairwise(edges)]
    shares = [[min(1, each.rate(*span)) for span in spans] for _, each in waits]
    usual = [median_high(column) for column in zip(*shares, strict=True)]
    # Ranks that sleep through a stretch are at one barrier, and not being held up at each step.
    wakeups = [each for _, each in _counters(ranks, "wakeups")]
    woke = [
        sum(each.rate(*span) == 0 for each in wakeups) < max(1, len(wakeups) / 2)
        for span in spans[1:]
    ]
    least = _least_sampled_gap(seconds)
    for (rank, _), own in zip(waits, shares, strict=True):
        overall, *gaps = (theirs - its for theirs, its in zip(usual, own, strict=True))
        showing = sum(gap >= least / 2 for gap in itertools.compress(gaps, woke))
        if overall >= least and showing >= _LEAST_STRETCHES:
            yield Lag(rank, "locks", own[0], usual[0], seconds)


def _by_steps(ranks: list[RankProcess]) -> Iterator[Lag]:
    """The ranks that make fewer steps, as only those can that do not wait for each other."""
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


class _RisingCounter:
    """A rising counter, interpolated on the clock that all streams share."""

    def __init__(self, trace: Trace, started: float) -> None:
        self.times = [started + point.t for point in trace.points]
        self._totals = [point.low for point in trace.points]

    def time_of_rise(self, amount: float) -> float:
        after = bisect.bisect_left(self._totals, self._totals[0] + amount)
        return self.times[after - 1] if after < len(self.times) else math.inf

    def rate(self, start: float, end: float) -> float:
        return max(0, (self._at(end) - self._at(start)) / (end - start))

    def _at(self, time: float) -> float:
        after = min(max(1, bisect.bisect(self.times, time)), len(self.times) - 1)
        (t0, t1), (low, high) = self.times[after - 1 :][:2], self._totals[after - 1 :][:2]
        return low + (high - low) * (time - t0) / (t1 - t0)


def _counters(ranks: list[RankProcess], name: str) -> list[tuple[RankProcess, _RisingCounter]]:
    """Each rank's counter of that name, but none on a GPU.

    On CPUs a rank that waits for a peer sleeps on a lock. On a GPU it spins, which tells nothing.
    """
    devices = (life for case in {r.case for r in ranks} for life in case.rollup.devices.values())
    if any(life.device.used_by_job is not False for life in devices):
        return []
    return [
        (rank, _RisingCounter(trace, rank.case.start_time))
        for rank in ranks
        if (trace := rank.life.traces.get(name)) and len(trace.points) > 1
    ]


def _least_sampled_gap(seconds: float) -> float:
    return _LEAST_GAP + _SAMPLING_NOISE / math.sqrt(seconds)
