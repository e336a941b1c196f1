"""How long the job's threads waited for a core, and for whom."""

from collections.abc import Sequence
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.lag import Lag, RankProcess
from runvitals.analysis.time_shares import STARVED_SHARE, TimeShare
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream

PERIODS_PER_SECOND = 10  # of a CPU quota, by default
_THROTTLED = 0.1  # of the periods, from which the waits are put down to a quota
_EXPLAINED = 0.75  # of a rank's lag, which its waits for a core must account for
_NOTABLE_WAIT = 0.2
_OTHERS_SHARE = 0.25  # of the job's own use, under which they cannot be why it waited
LEAST_LOST_SECONDS = 20  # a busy machine takes less than this from any short run


class Crowding(NamedTuple):
    seconds: float
    waiting_ratio: float  # of the time in which threads were ready to run
    used_cores: float
    cores: float  # that the job may run on
    others_cores: float | None  # of those, that other programs kept busy

    @property
    def wanted_cores(self) -> float:
        """The threads that were ready to run, on average."""
        return self.used_cores / (1 - self.waiting_ratio)

    @property
    def is_alone(self) -> bool:
        """Whether other programs cannot be why it waited."""
        if self.others_cores is None:
            return self.wanted_cores > self.cores
        return self.others_cores < self.used_cores * _OTHERS_SHARE


def find_crowding(stream: Stream) -> Crowding | None:
    """None where the waits are unknown, or due to a quota."""
    rollup = stream.rollup
    # A crowded job delays its recorder's start, but under `run` the counters cover that time.
    is_whole, sampled = stream.header.mode == "run", rollup.t - (rollup.first_t or 0)
    total, seconds = (rollup.last, rollup.t) if is_whole else (rollup.rise, sampled)
    waited, ran, used = (total(f"job.cpu.{name}_seconds") for name in ("waited", "ran", "used"))
    cores = rollup.last("job.cpu.limit_cores")
    if waited is None or not (ran and used and cores and sampled > 0):
        return None
    throttled = rollup.rise("cgroup.cpu.throttled_periods") or 0
    if throttled > sampled * PERIODS_PER_SECOND * _THROTTLED:
        return None
    busy, own = rollup.rise("job.cpu.busy_seconds"), rollup.rise("job.cpu.used_seconds") or 0
    others = max(0, busy - own) / sampled if busy else None
    return Crowding(seconds, min(0.999, waited / (waited + ran)), used / seconds, cores, others)


def crowding_of(case: Case) -> Crowding | None:
    """A stream's crowding, where ranks with a `run` of their own are not other programs."""
    crowding = find_crowding(case.stream)
    if crowding is None or crowding.others_cores is None:
        return crowding
    team = (find_crowding(each.stream) for each in sharing_its_cores(case, crowding.cores))
    theirs = sum(each.used_cores for each in team if each)
    return crowding._replace(others_cores=max(0, crowding.others_cores - theirs))


def sharing_its_cores(case: Case, cores: float) -> list[Case]:
    """The node's other ranks, where each has a `run`. Pinned ones are taken to be apart."""
    if cores != case.last("host.cpu.total_cores"):
        return []
    return [each for each in case.on_node if each is not case]


def life_seconds(case: Case, life: Life) -> float:
    """The longest time over which a process's waits can have been counted."""
    start = (
        0
        if case.stream.header.mode == "run" and _was_in_first_sample(case, life)
        else life.process.t
    )
    return max((life.exit_t or case.end_t) - start, case.interval_seconds)


def ready_seconds(case: Case, life: Life) -> float:
    """How long its threads ran or waited for a core, while they were being recorded."""
    if (waited := life.highest.get("cpu_wait_seconds")) is None:
        return 0
    ran = life.highest.get("cpu_seconds", 0)
    if case.stream.header.mode != "run" and _was_in_first_sample(case, life):
        ran -= life.first_cpu_seconds or 0
    return waited + ran


def waiting_share(case: Case, lives: Sequence[Life]) -> float:
    """The share of their lives spent waiting for a core. Threads that wait at once count once."""
    waited = sum(life.highest.get("cpu_wait_seconds", 0) for life in lives)
    spans = (max(life_seconds(case, life), ready_seconds(case, life)) for life in lives)
    return waited / sum(spans) if lives else 0


def lost_seconds(case: Case, crowding: Crowding) -> float:
    """The time lost to waiting, which is no more than the process that waited most has lost."""
    timed = (life for life in case.lives if "cpu_wait_seconds" in life.highest)
    most = max((waiting_share(case, [life]) for life in timed), default=1)
    return crowding.seconds * min(crowding.waiting_ratio, most)


def _was_in_first_sample(case: Case, life: Life) -> bool:
    return life.process.t <= (case.rollup.first_t or 0)


def has_long_waits(case: Case) -> bool:
    return any(waiting_share(case, [life]) >= _NOTABLE_WAIT for life in case.lives)


def starves_for_cores(case: Case, wait: TimeShare) -> bool:
    """Whether its workers would have kept up, had nobody waited for a core."""
    share = _share_given_cores(case, wait)
    return share is not None and share <= 0


def may_starve_for_neighbours(case: Case, wait: TimeShare) -> bool:
    """Whether other programs may be all that starves it."""
    crowding, share = crowding_of(case), _share_given_cores(case, wait)
    if crowding is None or crowding.is_alone or share is None:
        return False
    if wait.seconds >= LEAST_LOST_SECONDS:
        return share < STARVED_SHARE
    return _waiting_share_while_loading(case, wait) >= _NOTABLE_WAIT


def _waiting_share_while_loading(case: Case, wait: TimeShare) -> float:
    """Its workers' waits for a core, less those of their imports and exit, which swamp a short run.

    Waits are known only for whole lives, so they are taken to have been ready for all the rest.
    """
    workers = case.workers_of(wait.life)
    lived = sum(life_seconds(case, life) for life in workers)
    ready = sum(ready_seconds(case, life) for life in workers)
    first = min(life.process.t for life in workers)
    last = max(life.exit_t or case.end_t for life in workers)
    loading = lived * min(1, wait.of_seconds / max(last - first, case.interval_seconds))
    waited = waiting_share(case, workers) * lived
    return waited / ready * max(0, ready - (lived - loading)) / loading


def _share_given_cores(case: Case, wait: TimeShare) -> float | None:
    """What its wait for input would be if nobody waited for a core. None if its workers do not."""
    if (theirs := waiting_share(case, case.workers_of(wait.life))) < _NOTABLE_WAIT:
        return None
    trainers_work = 1 - wait.share - waiting_share(case, [wait.life])
    return 1 - trainers_work / max(1 - theirs, 0.001)


def lags_for_cores(lag: Lag, ranks: Sequence[RankProcess]) -> bool:
    """Whether it waited for a core so much longer than its peers as to account for its lag."""
    shares = sorted(waiting_share(r.case, [r.life]) for r in ranks if r.life is not lag.rank.life)
    lost = 1 - lag.own / lag.usual if lag.basis == "steps" else abs(lag.own - lag.usual)
    extra = waiting_share(lag.rank.case, [lag.rank.life]) - shares[len(shares) // 2]
    return extra >= max(_NOTABLE_WAIT, lost * _EXPLAINED)
