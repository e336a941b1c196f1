"""Memory that cannot be dropped was still rising steadily at the end."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.growth import (
    faulted_bytes,
    how_it_rose,
    is_urgent,
    pace,
    per_step,
    process_rate,
)
from runvitals.analysis.trend import Trend, find_trend, rate_between
from runvitals.analysis.wording import describe
from runvitals.core.units import duration
from runvitals.recording.rollup import Life

_LEAST_BYTES, _LEAST_SHARE = 16 << 20, 0.03
_EXPLAINED = 0.4  # of the growth, by the processes that are named
_BESIDE_THE_FASTEST = 0.25

_ADVICE = {
    "process": "Look there for what each step keeps: tensors stored with their graph (keep "
    "`.item()` or `.detach()`), or a list or cache that is never cleared.",
    "shared_memory": "Look for files in /dev/shm, or shared tensors, that are made and never "
    "released. Clone a worker's batch before keeping any of it.",
    "processes": "Look for pools or loaders that are made anew and never closed.",
    "job": "No one process accounts for it. `load().to_pandas('processes')` has each one's series.",
}


def find(case: Case) -> Iterator[Finding]:
    has_troughs = case.span("job.memory.floor_bytes") is not None
    own = find_trend(case.trace("own"), _LEAST_BYTES, _LEAST_SHARE, has_troughs=has_troughs)
    shared = find_trend(case.trace("shared"), _LEAST_BYTES)
    if shared and not _may_be_the_jobs(case, shared):
        shared = None
    if shared and (own is None or shared.per_second > own.per_second * 1.5):
        yield _describe(case, shared, "Shared memory", "shared_memory", [])  # nobody maps it
    elif own:
        culprits = _culprits(case, own)
        more = rate_between(case.trace("job.processes"), own.start, own.end) or 0
        if more * own.seconds >= 3:
            yield _describe(case, own, "With ever more processes, the job", "processes", [])
        elif culprits:
            is_shared = shared is not None and shared.per_second > own.per_second / 2
            what = "shared_memory" if is_shared else "process"
            yield _describe(case, own, describe(culprits), what, culprits)
        else:
            yield _describe(case, own, "The job", "job", [])


def _culprits(case: Case, trend: Trend) -> list[Life]:
    last = trend.end - trend.seconds / 5
    rates = [
        (process_rate(life, trend), life) for life in case.lives if (life.exit_t or last) >= last
    ]
    fastest = max((rate for rate, _ in rates), default=0)
    named = [
        (rate, life) for rate, life in rates if rate > 0 and rate >= fastest * _BESIDE_THE_FASTEST
    ]
    is_explained = sum(rate for rate, _ in named) >= trend.per_second * _EXPLAINED
    return [life for _, life in named] if is_explained else []


def _may_be_the_jobs(case: Case, trend: Trend) -> bool:
    """Others share the cgroup or the host. To fill memory, the job must write or fault as much."""
    faulted = sum(map(faulted_bytes, case.lives))
    moved = case.span("job.io.moved_bytes")
    return faulted + (moved.max - moved.first if moved else 0) >= trend.rise


def _describe(case: Case, trend: Trend, subject: str, what: str, lives: list[Life]) -> Finding:
    rooms = case.trace("job.memory.headroom_bytes").points
    lately = [p.low for p in rooms if trend.end - trend.seconds / 5 <= p.t <= trend.end]
    room, ceiling = min(lately, default=None), f"{case.limit_name} is reached"
    shm = case.span("host.shm.free_bytes")
    fills_shm = shm and shm.first - shm.min >= trend.rise / 2
    if what == "shared_memory" and shm and fills_shm and shm.min < (room or float("inf")):
        room, ceiling = shm.min, "/dev/shm is full"
    left = None if room is None else room / trend.per_second
    each_step = per_step(case, trend)
    return case.finding(
        "memory_growth",
        is_urgent(trend, left),
        f"{subject} grew by {pace(trend, each_step)}",
        [
            how_it_rose(trend),
            None if left is None else f"At that rate {ceiling} in {duration(left)}.",
        ],
        _ADVICE[what],
        pids_of(lives),
        grew=what,
        bytes_per_second=trend.per_second,
        bytes_per_step=each_step,
        seconds_left=left,
        since_seconds=trend.start,
        rise_bytes=trend.rise,
        headroom_bytes=room,
    )
