"""How much forked workers have copied of what they began by sharing with their parent."""

from itertools import pairwise, takewhile
from typing import NamedTuple

from runvitals.core.holders import HOST, Holder
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream

_LEAST_BYTES_EACH, _LEAST_SHARE = 24 << 20, 0.2  # the share is of the peak
# Any Python worker copies the objects of its imported modules when it first collects garbage:
# 45 MiB with torch, 110 MiB with Transformers. The mapped libraries show how much is imported.
_MOST_FOR_IMPORTS = 192 << 20
_EXPLAINS, _BESIDE_THE_LARGEST, _MOST_NAMED = 0.5, 0.2, 3


class Copying(NamedTuple):
    bytes: float
    copiers: list[Life]
    share_of_peak: float
    since: float
    done: float
    may_be_imports: bool  # it levelled off at no more than those could account for

    @property
    def bytes_each(self) -> float:
        return self.bytes / len(self.copiers)


def find_copying(stream: Stream) -> Copying | None:
    """What the workers copied, if that is more than any Python worker does."""
    rollup = stream.rollup
    points, peak = rollup.history.traces.get("job.memory.copied_bytes", Trace()).points, rollup.peak
    if len(points) < 2 or peak is None:
        return None
    # The second highest, as a total can be off for one sample while workers come or go.
    top = sorted(points, key=lambda point: point.high)[-2]
    if (copied := top.high) < max(peak.bytes * _LEAST_SHARE, _LEAST_BYTES_EACH):
        return None
    workers = [life for life in rollup.lives.values() if life.process.role == "worker"]
    copiers = _copiers(workers, top.t)
    # When it is the parent that writes, as to its weights, the workers have not faulted as much.
    if sum(map(_faults, copiers)) * stream.page_bytes <= copied / 2:
        return None
    each = copied / len(copiers)
    # By RSS too: the PSS of libraries shrinks with every other job that has them loaded.
    libraries = max(peak.file_bytes or 0, *map(mapped_bytes, rollup.lives.values()))
    may_be_imports = each < _LEAST_BYTES_EACH + min(_MOST_FOR_IMPORTS, libraries)
    # Reading a dataset copies a little at each sample. A collection is one jump for each worker.
    rises = sorted(after.high - before.high for before, after in pairwise(points))
    is_gradual = sum(max(0, rise) for rise in rises[: -len(workers) - 4]) > copied / 5
    if each < _LEAST_BYTES_EACH or (may_be_imports and not is_gradual):
        return None
    done = next(point.t for point in points if point.high >= copied * 0.98)
    before = (point.t for point in points if point.t < done and point.high < copied / 20)
    since = max(before, default=points[0].t)
    level = takewhile(lambda point: point.low >= copied * 0.95, (p for p in points if p.t > done))
    has_levelled = any(point.t - done > (done - since) / 3 for point in level)
    share = min(1, copied / peak.bytes)
    return Copying(copied, copiers, share, since, done, may_be_imports and has_levelled)


def copied_holders(stream: Stream, copying: Copying) -> tuple[int, list[Holder]]:
    """The parent's PID and its holders of the most objects, if they can account for the copying."""
    parents = {life.process.parent_pid for life in copying.copiers}
    walks = [walk for walk in stream.rollup.history.holders if walk.census.pid in parents]
    if not walks:
        return 0, []

    def copiable(holder: Holder) -> int:
        """The most that reading it copies: a page for each object's count of references."""
        return min(holder.bytes.get(HOST, 0), (holder.objects or 0) * stream.page_bytes)

    holders = sorted(walks[-1].census.holders, key=copiable, reverse=True)[:_MOST_NAMED]
    named = [h for h in holders if copiable(h) >= copiable(holders[0]) * _BESIDE_THE_LARGEST]
    is_explained = sum(map(copiable, named)) >= copying.bytes_each * _EXPLAINS
    return walks[-1].census.pid, named if is_explained else []


def mapped_bytes(life: Life) -> float:
    """The files that it had mapped at the most, which are mainly its libraries."""
    return max(0, life.highest.get("shared_bytes", 0) - life.highest.get("shmem_bytes", 0))


def _copiers(workers: list[Life], t: float) -> list[Life]:
    """The workers that copied, by their faults. Readings of private memory may be out of date."""
    there = [each for each in workers if each.process.t <= t <= (each.exit_t or t)] or workers
    most = max(map(_faults, there), default=0)
    return [life for life in there if _faults(life) >= max(most / 4, 1 / 2)]


def _faults(life: Life) -> float:
    return life.highest.get("minor_faults", 0)
