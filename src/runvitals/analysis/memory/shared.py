"""Whether shared memory grew, and whether the job made it grow.

It is known only for the whole cgroup or host, where other programs may fill it too.
"""

from runvitals.analysis.case import Case
from runvitals.analysis.disks import rooms_of
from runvitals.analysis.trend import Trend, find_trend

_LEAST_BYTES = 16 << 20
_LEAST_NEIGHBOUR_BYTES = 128 << 20  # more than our own processes hold
_MATCH = 2  # what the job mapped or wrote matches a rise if within this factor


def find_shared_trend(case: Case) -> Trend | None:
    """The trend of shared memory, unless the job cannot have caused it."""
    trend = find_trend(case.trace("shared"), _LEAST_BYTES)
    if trend is None or _is_a_filling_tmpfs(case, trend):
        return None
    faulted = case.faulted_bytes(*case.lives)
    if may_be_a_neighbours(case, trend):  # then leave out the faults that filled its own pages
        faulted = max(0, faulted - _most(case, "job.memory.unreclaimable_bytes"))
    return trend if faulted + _moved_bytes(case) >= trend.rise else None


def may_be_a_neighbours(case: Case, trend: Trend) -> bool:
    """Whether other programs count in the figure, and nothing that the job did matches its rise."""
    scope = "cgroup" if case.span("cgroup.memory.shared_bytes") else "host"
    ours = _most(case, "job.memory.unreclaimable_bytes") + case.held_by_other_ranks(trend.end)
    if _most(case, f"{scope}.memory.anonymous_bytes") - ours < _LEAST_NEIGHBOUR_BYTES:
        return False
    mapped = sum(life.highest.get("shmem_bytes", 0) for life in case.lives)
    is_written = trend.rise / _MATCH <= _moved_bytes(case) <= trend.per_second * trend.end * _MATCH
    return not (is_written or mapped >= trend.rise / _MATCH)


def _is_a_filling_tmpfs(case: Case, trend: Trend) -> bool:
    """Whether it is files on a tmpfs that others fill, or that will be full before memory is."""
    for room in rooms_of(case.history.disks):
        is_tmpfs = room.resource == "bytes" and room.life.disk.type == "tmpfs"
        if is_tmpfs and room.gain(trend.start, trend.end) >= trend.rise / 2:
            is_others = room.filler(trend.start, trend.end)[0] == "others"
            return is_others or room.life.disk.free_bytes < (case.headroom_bytes or 0)
    return False


def _moved_bytes(case: Case) -> float:
    moved = case.span("job.io.moved_bytes")
    return moved.max - moved.first if moved else 0


def _most(case: Case, metric: str) -> float:
    return span.max if (span := case.span(metric)) else 0
