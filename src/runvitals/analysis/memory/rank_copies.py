"""Whether a node's ranks each took a like amount of memory at the start, as a copy of a model."""

import math
import statistics
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.memory.copying import mapped_bytes
from runvitals.core.units import size
from runvitals.recording.rollup import Life
from runvitals.recording.series import Point

_START_SECONDS = 900
_LEAST_BYTES, _MOST_FOR_IMPORTS = 48 << 20, 400 << 20
_AT_ONCE_SECONDS = 10  # a slower rise may be a leak, unless as much was read
_OF_THE_JOB = 0.6
_ADVICE = (
    "The peak is {count} copies, one for each rank. If that is the model, load it in one rank and "
    "broadcast it, load it straight to the device or with `mmap=True`, or let the ranks load in "
    "turn. If it is data, map one file in all of them."
)


class RankCopies(NamedTuple):
    lives: list[Life]
    bytes_each: float  # all that a rank held then
    kept_each: float  # the most that it held in the second half of its life after that
    were_read: bool

    @property
    def sentence(self) -> str:
        count, each = len(self.lives), self.bytes_each
        return (
            f"{count} ranks each rose to about {size(each)} at the start, as when each loads a "
            f"full copy: {size(each * count)} together."
        )

    @property
    def advice(self) -> str:
        return _ADVICE.format(count=len(self.lives))


class _Load(NamedTuple):
    life: Life
    held: float
    loaded: float  # beyond what its imports may take
    kept: float
    seconds: float


def find_rank_copies(case: Case, t: float) -> RankCopies | None:
    """The ranks' copies, if they make up most of what the node's ranks held at `t`."""
    loads: list[_Load] = []
    ranks, read = 0, 0.0
    for other in case.on_node:
        trainers = other.stream.trainers.values()
        its_t, moved = case.start_time + t - other.start_time, other.span("job.io.moved_bytes")
        loads += filter(None, (_load(other, life, its_t) for life in trainers))
        ranks += len(trainers)
        read += (moved.max if moved else 0) + sum(map(mapped_bytes, trainers))
    most = max((load.loaded for load in loads), default=0)
    loads = [load for load in loads if load.loaded >= most / 2]
    total = case.value_at("job.memory.used_bytes", t) + case.held_by_other_ranks(t)
    if len(loads) < max(2, ranks / 2) or sum(load.held for load in loads) < total * _OF_THE_JOB:
        return None
    were_read = read >= sum(load.held for load in loads) * 0.8
    if not were_read and statistics.median(load.seconds for load in loads) > _AT_ONCE_SECONDS:
        return None
    held, kept = (statistics.mean(getattr(x, name) for x in loads) for name in ("held", "kept"))
    return RankCopies([load.life for load in loads], held, kept, were_read)


def _load(case: Case, life: Life, t: float) -> _Load | None:
    points = life.traces["held_kib"].points if "held_kib" in life.traces else []
    if not (before := [point for point in points if point.start <= t]):
        return None
    held = before[-1].high * 1024
    imports = min(_MOST_FOR_IMPORTS, 2 * mapped_bytes(life))
    if (loaded := held - imports) < max(_LEAST_BYTES, held / 4):
        return None
    began, done = (_first_at(before, imports + loaded * share) for share in (0.2, 0.8))
    progress = case.history.progress.get(life.process.pid)
    first_step = progress.first_step.t if progress and progress.first_step else math.inf
    if done.start > min(life.process.t + _START_SECONDS, first_step + case.interval_seconds):
        return None
    later = [point.high for point in points if point.start >= (t + points[-1].t) / 2]
    return _Load(life, held, loaded, max(later, default=0) * 1024 or held, done.start - began.start)


def _first_at(points: list[Point], level: float) -> Point:
    return next(point for point in points if point.high * 1024 >= level)
