"""The job came close to its memory limit, or was close to it when its record was cut off."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.growth import what_grew
from runvitals.analysis.wording import moment
from runvitals.core.units import percent, size

_NOTED, _PROBLEM, _WHEN_CUT_OFF = 0.1, 0.05, 0.15  # the share of the limit that was left
_SAMPLES_AHEAD = 2  # growth that would have used up the room by then explains a cut


def find(case: Case) -> Iterator[Finding]:
    limit, room = case.last("job.memory.limit_bytes"), case.span("job.memory.headroom_bytes")
    if not limit or room is None:
        return
    if case.outcome.kind == "cut_off" and _was_about_to_run_out(case, room.last, limit):
        yield _cut_off(case, room.last, limit)
        return
    peak = case.rollup.peak
    held = peak.bytes - (peak.file_bytes or 0) if peak else 0
    least = max(0, min(room.min, limit - held))
    # The kernel's caches and, on a bare host, other jobs take room too.
    grouped = sum(_highest(case, f"cgroup.memory.{kind}_bytes") for kind in ("anonymous", "shared"))
    is_grouped = case.span("cgroup.memory.limit_bytes") is not None
    if least > limit * _NOTED or max(held, grouped * is_grouped) < limit / 2:
        return
    yield case.finding(
        "near_limit",
        least <= limit * _PROBLEM,
        f"The job came within {size(least)} of {case.limit_name} of {size(limit)}",
        [f"Its own processes held {size(held)} that cannot be dropped." if held else None],
        "A larger batch or one more worker may get it killed. Ask for more memory, or use less.",
        limit_bytes=limit,
        least_headroom_bytes=least,
        used_ratio=1 - least / limit,
        elapsed_seconds=peak.t if peak and limit - held < room.min else _tightest_moment(case),
    )


def _tightest_moment(case: Case) -> float | None:
    points = case.trace("job.memory.headroom_bytes").points
    return min(points, key=lambda point: point.low).t if points else None


def _was_about_to_run_out(case: Case, room: float, limit: float) -> bool:
    last = case.trace("own").points[-2:]
    rise = last[1].low - last[0].low if len(last) == 2 else 0
    return room <= limit * _WHEN_CUT_OFF or (room <= limit / 2 and room <= rise * _SAMPLES_AHEAD)


def _cut_off(case: Case, room: float, limit: float) -> Finding:
    grew, lives, grown = what_grew(case, case.rollup.t)
    return case.finding(
        "near_limit",
        True,
        f"The job probably ran out of memory: its record stops at {percent(1 - room / limit)} of "
        f"{case.limit_name} of {size(limit)}",
        [
            f"The last sample had {size(room)} left{moment(case.rollup.step, case.stream.phase)}.",
            grew,
            "That is not certain: whatever ended the job ended its recorder too.",
        ],
        "Look for OOMKilled in `kubectl describe pod`, or OUT_OF_MEMORY in `sacct`. If so, stop "
        "the growth or ask for more memory.",
        pids_of(lives),
        certain=False,
        limit_bytes=limit,
        last_headroom_bytes=room,
        used_ratio=1 - room / limit,
        elapsed_seconds=case.rollup.t,
        **grown,
    )


def _highest(case: Case, metric: str) -> float:
    return span.max if (span := case.span(metric)) else 0
