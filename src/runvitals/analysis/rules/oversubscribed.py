"""The job's threads spent much of their time waiting for a core."""

from runvitals.analysis.case import is_loader
from runvitals.analysis.crowding import (
    LEAST_LOST_SECONDS,
    Crowding,
    crowding_of,
    has_long_waits,
    lags_for_cores,
    life_seconds,
    lost_seconds,
    ready_seconds,
    sharing_its_cores,
    starves_for_cores,
)
from runvitals.analysis.lag import all_ranks, find_lags
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting, setting
from runvitals.analysis.time_shares import starved_trainers
from runvitals.analysis.wording import describe, describe_ranks
from runvitals.core.units import counted, decimal, duration, percent
from runvitals.recording.rollup import Life

RULE = Rule("oversubscribed", Scope.NODE, explains=Topic.CPU_WAIT | Topic.SLOWED_BY_CPU)

_LEAST_SHARE, _LEAST_SECONDS = 1 / 3, 10
_BUSY_CORES = 0.5  # a job that wants less is not held up by the CPU
_ASLEEP_CORES = 0.05  # nor is one that gets less, as even a crowded machine gives more than this
_POOL = 1.4  # threads of one process that are ready to run, on average
# How many times the cores are too many ready threads. Those of a pool wait for each other, so fewer
# of them do harm than of separate processes.
_OF_POOLS, _OF_ONE_POOL, _OF_LOADERS, _OF_PROCESSES = 1.5, 3, 3, 4
_BEYOND_DOUBT = 3.75  # however busy the machine: four pools as large as it, less their start-up
_OWN_CORES = "`srun --cpus-per-task`, a CPU request in Kubernetes or `taskset`"


class CrowdingEvidence(Evidence):
    waiting_ratio: float
    by: str
    limit_cores: float
    used_cores: float
    wanted_cores: float
    neighbours_cores: float | None
    omp_num_threads: int | None = None
    workers: int | None = None


def find(case: Case) -> Drafts[CrowdingEvidence]:
    if (crowding := crowding_of(case)) is None:
        return
    seconds, share, used, cores, others = crowding
    team, is_alone = sharing_its_cores(case, cores), crowding.is_alone
    victims, consequence = _victims(case, is_alone) if has_long_waits(case) else ([], None)
    is_notable = share >= _LEAST_SHARE and seconds >= _LEAST_SECONDS
    is_busy = crowding.wanted_cores >= _BUSY_CORES and used >= _ASLEEP_CORES
    if not (victims or (is_notable and is_busy)):
        return
    seen = CrowdingEvidence(share, "own_threads", cores, used, crowding.wanted_cores, others)
    summary = f"The job's threads waited for a core {percent(share)} of the time"
    ready = f"On average {decimal(crowding.wanted_cores)} were ready to run"
    details = [f"{ready}, on {counted(cores, 'core')}, over {duration(seconds)}.", consequence]
    is_long = lost_seconds(case, crowding) >= LEAST_LOST_SECONDS
    if is_notable and (excess := _own_excess(case, team, crowding, seen, others or 0)):
        lives, detail, advice = excess
        yield Draft(case, True, summary, [*details, detail], advice, seen, lives)
    elif is_alone or crowding.wanted_cores >= cores * _OF_PROCESSES:
        advice = f"Run no more than {cores:.0f} busy workers at once, "
        advice += f"or ask for more cores{by_setting(case, Setting.CORES)}."
        if victims or (is_long and crowding.wanted_cores >= cores * _OF_PROCESSES):
            yield Draft(case, bool(victims), summary, details, advice, seen)
    elif others is not None and (victims or is_long):
        seen.by = "neighbours"
        details.insert(1, f"Other programs used {decimal(others)} of the cores that it may run on.")
        summary += ", behind other programs"
        if excess := _own_excess(case, team, crowding, seen, others=0):
            _, detail, advice = excess
            details.append(f"{detail} That may be too many even on a quiet machine. {advice}")
        how = setting(case, Setting.OWN_CORES) or _OWN_CORES
        advice = f"Give the job cores of its own, as with {how}, "
        advice += "or run it when the machine is quieter."
        yield Draft(case, bool(victims), summary, details, advice, seen)


def _victims(case: Case, is_alone: bool) -> tuple[list[Life], str | None]:
    """Those who hold the rest of the job up because they wait for a core."""
    ranks = all_ranks(case)
    lags = find_lags(ranks) if len({rank.number for rank in ranks}) > 1 else []
    own = (lag for lag in lags if lag.rank.case is case and lag.basis != "steps")
    if lives := [lag.rank.life for lag in own if lags_for_cores(lag, ranks)]:
        return lives, f"{describe_ranks(lives)} waited most, and so held up the other ranks."
    waits = (w for w in starved_trainers(case) if is_alone or w.seconds >= LEAST_LOST_SECONDS)
    if lives := [wait.life for wait in waits if starves_for_cores(case, wait)]:
        return lives, f"{describe(lives)} was short of input because the workers waited."
    return [], None


def _own_excess(
    case: Case, team: list[Case], crowding: Crowding, seen: CrowdingEvidence, others: float
) -> tuple[list[Life], str, str] | None:
    """The processes at fault, what they did and the advice, if they would crowd an idle machine."""
    everyone = [(life, each) for each in [case, *team] for life in each.lives]
    pools = [(life, each) for life, each in everyone if _has_a_pool(each, life)]
    loaders = [(life, each) for life, each in everyone if is_loader(life)]

    def times_the_cores(lives: list[tuple[Life, Case]]) -> float:
        ready = sum(ready_seconds(each, life) for life, each in lives)
        return ready / crowding.seconds / crowding.cores

    def at_once(lives: list[tuple[Life, Case]]) -> int:
        lived = sum(life_seconds(each, life) for life, each in lives)
        return min(len(lives), max(1, round(lived / crowding.seconds + 0.25)))

    def are_too_many(lives: list[tuple[Life, Case]], least: float) -> bool:
        # The more of the cores others take, the longer even a thread with little to do is ready.
        stretch = max(1, others / (crowding.used_cores * (len(team) + 1)))
        return times_the_cores(lives) >= min(least * stretch, _BEYOND_DOUBT)

    count, cores = at_once(pools), int(crowding.cores)
    if are_too_many(pools, _OF_POOLS if count > 1 else _OF_ONE_POOL):
        threads = seen.omp_num_threads = max(1, cores // count)
        each = times_the_cores(pools) * crowding.cores / count
        who = f"{count} processes each" if count > 1 else describe([pools[0][0]])
        advice = f"Set OMP_NUM_THREADS={threads}, and keep any other pool of threads to that size."
        lives = [life for life, its in pools if its is case]
        return lives, f"{who} kept about {each:.0f} threads busy.", advice
    if are_too_many(loaders, _OF_LOADERS):
        trainers = len({life.process.parent_pid for life, _ in loaders})
        workers = seen.workers = max(1, cores // trainers - 1)
        advice = f"Set num_workers={workers}, "
        advice += f"or ask for a core for each worker{by_setting(case, Setting.CORES)}."
        lives = [life for life, its in loaders if its is case]
        return lives, f"{at_once(loaders)} DataLoader workers competed for them.", advice
    return None


def _has_a_pool(case: Case, life: Life) -> bool:
    threads = ready_seconds(case, life) / life_seconds(case, life)
    return min(threads, life.highest.get("threads", threads)) >= _POOL
