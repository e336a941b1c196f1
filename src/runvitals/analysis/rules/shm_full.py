"""/dev/shm ran out of room."""

import math
from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding
from runvitals.analysis.deaths import list_deaths, what_followed
from runvitals.analysis.wording import describe
from runvitals.core.units import percent, size

# The batch that did not fit is not in the figure, and SIGBUS is a strong sign by itself.
_FULL, _FULL_BESIDE_SIGBUS = 0.9, 0.7
_BEFORE_SECONDS = 10
_GROWTH = 4  # how much more it needed is not known


def find(case: Case) -> Iterator[Finding]:
    if not (total := case.last("host.shm.total_bytes")):
        return
    points = case.trace("host.shm.peak_bytes").points

    def fullest(until: float) -> float:
        start, end = until - _BEFORE_SECONDS, until + 2 * case.interval_seconds
        return max((point.high for point in points if start <= point.t <= end), default=0)

    deaths = [death for death in list_deaths(case) if death.cause == "SIGBUS"]
    victim = next((d for d in deaths if fullest(d.t) >= total * _FULL_BESIDE_SIGBUS), None)
    is_fatal = case.outcome.kind == "failed" and fullest(case.end_t) >= total * _FULL
    used = fullest(victim.t) if victim else max((point.high for point in points), default=0)
    workers = sum(life.process.role == "worker" for life in case.lives)
    is_the_jobs = bool(points) and (workers or used - points[0].low > total / 4)
    if victim:
        summary = f"{describe([victim.life])} died by SIGBUS because /dev/shm was full"
    elif is_fatal and is_the_jobs:
        summary = "/dev/shm was full when the job failed, which is probably why"
    elif used >= total * _FULL and is_the_jobs:
        summary = "/dev/shm was nearly full"
    else:
        return
    at_its_fullest = max(points, key=lambda point: point.high).t
    request = math.ceil(total * _GROWTH / 2**30) << 30
    yield case.finding(
        "shm_full",
        bool(victim) or is_fatal,
        summary,
        [
            f"It held {size(used)} of {size(total)} ({percent(used / total)}). Workers pass their "
            "batches through it.",
            what_followed(case, victim) if victim else None,
        ],
        f"Give it {size(request)}: `docker run --shm-size={request >> 30}g`, or in Kubernetes an "
        "emptyDir with `medium: Memory`. Or use fewer workers, or prefetch less.",
        [victim.life.process.pid] if victim else [],
        shm_total_bytes=total,
        shm_used_bytes=used,
        request_shm_bytes=request,
        signal="SIGBUS" if victim else None,
        elapsed_seconds=victim.t if victim else case.end_t if is_fatal else at_its_fullest,
    )
