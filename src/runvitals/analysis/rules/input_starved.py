"""The trainer spent much of its time waiting for its input."""

import math
from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.time_shares import HOW_MEASURED, input_waits
from runvitals.analysis.wording import describe, is_loader
from runvitals.core.units import counted, duration, percent
from runvitals.recording.rollup import Life

_LEAST_SHARE, _LEAST_SECONDS = 0.35, 5
_MOST_WITHOUT_LOADER = 0.9  # a parent that only waits is no trainer, but hands out work
_BUSY_CORES = 0.5


def find(case: Case) -> Iterator[Finding]:
    waits = input_waits(case)
    starved = [w for w in waits if w.share >= _LEAST_SHARE and w.of_seconds >= _LEAST_SECONDS]
    if not starved:
        return
    share, seconds, trainer, basis = max(starved, key=lambda wait: wait.share)
    workers = _workers_of(case, trainer)
    is_loading = basis != "wchan" or any(map(is_loader, workers))
    if not is_loading and share > _MOST_WITHOUT_LOADER:
        return
    latest = max((worker.process.t for worker in workers), default=0)
    count = sum((worker.exit_t or math.inf) > latest for worker in workers)
    lived = sum((worker.exit_t or case.end_t) - worker.process.t for worker in workers)
    cores = sum(w.highest.get("cpu_seconds", 0) for w in workers) / lived if lived > 0 else None
    wanted = math.ceil(count / (1 - min(share, 0.9))) if count else None
    team = counted(count, "worker") + " each" * (count > 1)
    yield case.finding(
        "input_starved",
        is_loading or case.rollup.step is not None,
        f"{describe([trainer])} waited for input {percent(share)} of the time",
        [
            f"That is over {duration(seconds)}, {HOW_MEASURED[basis]}.",
            None if cores is None else f"Its {team} used {percent(cores)} of a core on average.",
        ],
        _advice(case, wanted, cores),
        pids_of(wait.life for wait in starved),
        waiting_ratio=share,
        measured_by=basis,
        workers=count,
        worker_cores=cores,
        workers_wanted=wanted,
    )


def _workers_of(case: Case, trainer: Life) -> list[Life]:
    pid = trainer.process.pid
    return [w for w in case.lives if w.process.role == "worker" and w.process.parent_pid == pid]


def _advice(case: Case, wanted: int | None, cores: float | None) -> str:
    if wanted is None or cores is None:
        return "Load batches in worker processes, ahead of the step that needs them."
    limit, used = case.last("job.cpu.limit_cores"), case.history.core_levels.quantile(0.5)
    if cores >= _BUSY_CORES or (limit and used and used >= limit * 0.8):
        return (
            f"The workers compute: about {wanted} would keep up, given a core each. Or make each "
            "sample cheaper, as by decoding it once beforehand."
        )
    return (
        f"The workers mostly wait, as for storage: about {wanted} would keep up. Or put the data "
        "on a faster disk."
    )
