"""One rank, or a few, kept the others waiting."""

from runvitals.analysis.crowding import lags_for_cores
from runvitals.analysis.lag import Lag, all_ranks, find_lags
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.time_shares import HOW_MEASURED
from runvitals.analysis.wording import describe_ranks
from runvitals.core.units import decimal, duration, percent

RULE = Rule(
    "straggler",
    Scope.ATTEMPT,
    explains=Topic.INPUT_WAIT | Topic.SLOWDOWN,
    explains_only_its_processes=True,
)

_OF_ITS_INPUT = "Look at its share of the data, its storage, and the cores that its workers have."
_OF_ITS_WORK = (
    "Look for work that only it does, for larger batches or samples, and for a slow or crowded "
    "node. `py-spy record --idle --pid {pid}` shows where its time goes."
)


class StragglerEvidence(Evidence):
    rank: int
    ranks: list[int]
    lost_ratio: float
    measured_by: str
    over_seconds: float
    waits_for_input: bool | None = None


def find(case: Case) -> Drafts[StragglerEvidence]:
    ranks = all_ranks(case)
    if len({rank.number for rank in ranks}) < 2:
        return
    by_node: dict[str, list[Lag]] = {}
    for lag in find_lags(ranks):
        by_node.setdefault(lag.rank.case.node, []).append(lag)
    for lags in by_node.values():
        is_crowded = all(lags_for_cores(lag, ranks) for lag in lags)
        yield _describe(lags, Topic.CPU_WAIT if is_crowded else None)


def _describe(lags: list[Lag], topic: Topic | None) -> Draft[StragglerEvidence]:
    worst = max(lags, key=lambda lag: abs(lag.own - lag.usual))
    rank, basis, own, usual, seconds, phase = worst
    lives = [lag.rank.life for lag in lags]
    subject, is_of_input = f"Rank {rank.number}", basis in HOW_MEASURED and phase is None
    figures = f"{percent(own)} of the time, against {percent(usual)} for the others"
    lost = 1 - own / usual if basis == "steps" else abs(own - usual)
    what = f"kept the other ranks waiting {percent(lost)} of the time"
    if basis == "steps":
        what = "fell behind the other ranks"
        sign = f"{subject} made {decimal(own)} steps a second, against {decimal(usual)}."
    elif basis == "locks":
        sign = f"{subject} was blocked on a lock, as in a collective, {figures}."
    elif is_of_input:
        sign = f"{subject} waited for input {figures}, {HOW_MEASURED[basis]}."
    else:
        sign = f"{subject} was in phase {phase} {figures}."
    numbers = sorted(lag.rank.number for lag in lags)
    seen = StragglerEvidence(rank.number, numbers, lost, basis, seconds, phase=phase)
    seen.waits_for_input = is_of_input or None
    summary = f"{describe_ranks(lives)} {what}"
    details = [sign, f"That is over {duration(seconds)}."]
    advice = _OF_ITS_INPUT if is_of_input else _OF_ITS_WORK.format(pid=rank.life.process.pid)
    # Ranks that do not keep step may be tasks that have nothing in common.
    return Draft(rank.case, basis != "steps", summary, details, advice, seen, lives, topic=topic)
