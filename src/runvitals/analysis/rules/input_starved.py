"""The trainer spent much of its time waiting for its input."""

import math

from runvitals.analysis.case import is_loader
from runvitals.analysis.crowding import may_starve_for_neighbours, starves_for_cores, waiting_share
from runvitals.analysis.events import Stall
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.time_shares import HOW_MEASURED, TimeShare, starved_trainers
from runvitals.analysis.wording import describe
from runvitals.core.units import counted, duration, percent

RULE = Rule("input_starved", Scope.STREAM, Topic.INPUT_WAIT, explains=Topic.SLOWED_BY_INPUT)

_MOST_WITHOUT_LOADER = 0.9  # a parent that only waits is no trainer, but hands out work
_BUSY_CORES = 0.5
_CROWDED = 0.5  # of the workers' time, spent waiting for a core
_ON_A_BUSY_MACHINE = "Other programs used their cores, so they may keep up on a quieter machine."


class StarvedEvidence(Evidence):
    waiting_ratio: float
    measured_by: str
    workers: int
    worker_cores: float | None
    workers_wanted: int | None


def find(case: Case) -> Drafts[StarvedEvidence]:
    if not (starved := [w for w in starved_trainers(case) if not _is_of_a_hang(case, w)]):
        return
    share, seconds, trainer, basis = worst = max(starved, key=lambda wait: wait.share)
    workers = case.workers_of(trainer)
    is_loading = basis != "wchan" or any(map(is_loader, workers))
    if not is_loading and share > _MOST_WITHOUT_LOADER:
        return
    latest = max((worker.process.t for worker in workers), default=0)
    count = sum((worker.exit_t or math.inf) > latest for worker in workers)
    lived = sum((worker.exit_t or case.end_t) - worker.process.t for worker in workers)
    cores = sum(w.highest.get("cpu_seconds", 0) for w in workers) / lived if lived > 0 else None
    wanted = math.ceil(count / (1 - min(share, 0.9))) if count else None
    team = counted(count, "worker") + " each" * (count > 1)
    summary = f"{describe([trainer])} waited for input {percent(share)} of the time"
    details = [
        f"That is over {duration(seconds)}, {HOW_MEASURED[basis]}.",
        None if cores is None else f"Its {team} used {percent(cores)} of a core on average.",
    ]
    seen = StarvedEvidence(share, basis, count, cores, wanted)
    lives, topic = [wait.life for wait in starved], Topic.INPUT_WAIT
    for_a_core = waiting_share(case, workers)
    is_doubtful = all(may_starve_for_neighbours(case, wait) for wait in starved)
    if for_a_core >= _CROWDED or is_doubtful:
        details.append(f"They waited for a core {percent(for_a_core)} of the time.")
    if for_a_core >= _CROWDED or starves_for_cores(case, worst):
        topic |= Topic.CPU_WAIT
    is_problem = not is_doubtful and (is_loading or case.rollup.step is not None)
    advice = _ON_A_BUSY_MACHINE if is_doubtful else _advice(case, wanted, cores, for_a_core)
    yield Draft(case, is_problem, summary, details, advice, seen, lives, topic=topic)


def _is_of_a_hang(case: Case, wait: TimeShare) -> bool:
    """Whether it kept up until a stuck worker held it. Marks count only the waits that ended."""
    stalls = case.timeline.select(Stall, case) if wait.basis == "wchan" else []
    hung = sum(stall.seconds for stall in stalls)
    if (before := wait.of_seconds - hung) <= 0:
        return True
    return not wait._replace(share=(wait.seconds - hung) / before, of_seconds=before).is_starved


def _advice(case: Case, wanted: int | None, cores: float | None, for_a_core: float) -> str:
    if wanted is None or cores is None:
        return "Load batches in worker processes, ahead of the step that needs them."
    limit, used = case.last("job.cpu.limit_cores"), case.history.core_levels.quantile(0.5)
    if cores + for_a_core >= _BUSY_CORES or (limit and used and used >= limit * 0.8):
        return (
            f"The workers are busy: about {wanted} would keep up, given a core each. Or make each "
            "sample cheaper, as by decoding it once beforehand."
        )
    return (
        f"The workers mostly wait, as for storage: about {wanted} would keep up. Or put the data "
        "on a faster disk."
    )
