"""What findings call processes, devices, limits and moments."""

from collections.abc import Sequence

from runvitals.analysis.case import Case
from runvitals.analysis.events import Death
from runvitals.core.codes import LimitSource
from runvitals.core.units import rank_ranges
from runvitals.recording.rollup import Life

LIMIT_NAMES = {
    LimitSource.CGROUP: "the cgroup limit",
    LimitSource.SLURM: "Slurm's grant",
    LimitSource.HOST: "the host's RAM",
}


def is_loader(life: Life) -> bool:
    return life.process.name == "pt_data_worker"


def describe(lives: Sequence[Life]) -> str:
    """Such as "DataLoader worker (pid 41)" or "4 workers"."""
    process = lives[0].process
    if len(lives) > 1:
        if all(life.process.role == "worker" for life in lives):
            return f"{len(lives)} {'DataLoader ' * all(map(is_loader, lives))}workers"
        are_ranks = all(life.process.role == "rank" for life in lives)
        return f"{len(lives)} {'ranks' if are_ranks else 'processes'}"
    if process.role == "worker":
        kind = "DataLoader worker" if is_loader(lives[0]) else "Worker"
        label = kind if process.rank is None else f"{kind} of rank {process.rank}"
    elif process.role in ("main", "rank") and process.rank is not None:
        label = f"Rank {process.rank}"
    else:
        label = "The main process" if process.role == "main" else f"Process {process.name}"
    return f"{label} (pid {process.pid})"


def describe_ranks(lives: list[Life]) -> str:
    """Such as "Rank 3 (pid 41)" or "Ranks 2-3"."""
    ranks = [life.process.rank or 0 for life in lives]
    if len(lives) > 1:
        return f"Ranks {rank_ranges(ranks)}"
    return f"Rank {ranks[0]} (pid {lives[0].process.pid})"


def describe_device(uuid: str, kind: str, index: int | None) -> str:
    return uuid if index is None else f"{kind}:{index}"


def describe_limit(case: Case) -> str:
    source = case.stream.limit_source("job.memory.limit")
    return LIMIT_NAMES[source] if source else "its limit"


def limit_label(source: str | None, code: LimitSource | None) -> str:
    """For a limit's figure, from a report's `memory_limit_source`. Slurm's is its variable."""
    if code is LimitSource.HOST:
        return f"{source}; no limit is visible"
    return "cgroup limit" if code is LimitSource.CGROUP else source or "limit"


def moment(step: int | None, phase: str | None) -> str:
    """Such as ", at step 12, in phase train"."""
    return f", at step {step}" * (step is not None) + f", in phase {phase}" * bool(phase)


def what_followed(death: Death | None) -> str | None:
    if not death or death.was_survived or death.role == "main" or not death.case.has_failed:
        return None
    others = (life for life in death.case.lives if life is not death.life)
    count = sum((life.exit_t or 0) >= death.t for life in others)
    exits = "exit" if count == 1 else f"{count} exits"
    return f"The other {exits} followed from it." if count else None
