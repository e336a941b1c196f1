"""Steps became slower, and stayed so."""

from collections.abc import Set

from runvitals.analysis import changes
from runvitals.analysis.changes import Factor, Period
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.slowing import Slowing, find_slowing
from runvitals.core.units import duration, percent, short_duration

RULE = Rule("slowdown", Scope.ATTEMPT, Topic.SLOWDOWN)

_PROBLEM_SECONDS, _PROBLEM_SHARE = 60, 0.1  # lost, and that as a share of the run
_NOTE_SHARE = 0.03
# Any short run can lose under a minute to a busy machine, so such a loss needs far slower steps.
_BRIEF_SECONDS, _BRIEF_RATIO = 10, 2.5
_BY_DESIGN = (
    "Look at what the job does differently from that step on, such as longer inputs or more layers "
    "to train. If that is meant, `--ignore slowdown` leaves this out of a report."
)


class SlowdownEvidence(Evidence):
    step_seconds_before: float
    step_seconds_after: float
    lost_seconds: float
    gradual: bool
    changes: list[str]


def find(case: Case) -> Drafts[SlowdownEvidence]:
    """Ranks keep step, so one stream's slowdown stands for the job's, and any may hold a cause."""
    cases = case.timeline.cases
    slowed = [(each, its) for each in cases if (its := find_slowing(each.history.loop))]
    if not slowed:
        return
    case, slowing = max(slowed, key=lambda each: each[1].lost_seconds)
    found: dict[str, tuple[Factor, list[str]]] = {}  # by name, with the nodes that had it
    for each in cases:
        if periods := _periods(each, case, slowing):
            for change in changes.find_changes(each, *periods, slowing.ratio):
                found.setdefault(change.name, (change, []))[1].append(each.node)
    if not _matters(case, slowing, found.keys()):
        return
    (step, t), lost = slowing.onset, slowing.lost_seconds
    before, after = slowing.seconds_before, slowing.seconds_after
    seen = SlowdownEvidence(before, after, lost, slowing.is_gradual, [*found])
    seen.step, seen.since_seconds = step, t
    when = "in the end" if slowing.is_gradual else "after"
    paces = f"A step took {short_duration(before)} before, and {short_duration(after)} {when}."
    details, topic = [f"{paces} That has cost {duration(lost)}."], Topic.SLOWDOWN
    if len(case.timeline.by_node) > 1:
        seen.nodes = sorted({node for _, nodes in found.values() for node in nodes})
    for change, nodes in found.values():
        details.append(_where(nodes) * bool(seen.nodes) + change.sentence)
        topic |= change.topic
    periods = _periods(case, case, slowing)
    if not found and periods and (measured := ", ".join(changes.measured(*periods))):
        details.append(f"None of these rose by enough to explain it: {measured}.")
    is_problem = lost >= max(_PROBLEM_SECONDS, case.end_t * _PROBLEM_SHARE)
    advice = next((change.advice for change, _ in found.values()), _BY_DESIGN)
    yield Draft(case, is_problem, _summary(slowing, step), details, advice, seen, topic=topic)


def _matters(case: Case, slowing: Slowing, changed: Set[str]) -> bool:
    lost, is_crowded = slowing.lost_seconds, changed & {"core_wait", "neighbours"}
    if changed <= {"memory_growth"} and _is_other_work(case, slowing):
        return False
    is_plain = lost >= _BRIEF_SECONDS and slowing.ratio >= _BRIEF_RATIO and not is_crowded
    return lost >= case.end_t * _NOTE_SHARE and (lost >= _PROBLEM_SECONDS or is_plain)


def _periods(case: Case, slowed: Case, slowing: Slowing) -> tuple[Period, Period] | None:
    """A stream's counters before and after. Of a gradual rise, only the second half counts."""
    after = slowing.after[len(slowing.after) // 2 * slowing.is_gradual :]
    old, new = (
        changes.period(case, *(slowed.start_time + each.counters.t for each in ends))
        for ends in [(parts[0].start, parts[-1].end) for parts in (slowing.before, after)]
    )
    return (old, new) if old.readings and new.readings else None


def _is_other_work(case: Case, slowing: Slowing) -> bool:
    """Whether the slow steps are other work, such as a next trial, with a new counter or phase."""
    first, last = slowing.before[-1].start, slowing.after[-1 if slowing.is_gradual else 0].end
    half = (slowing.after[-1].end.step.t - first.step.t) / 2
    loop = case.history.loop
    new = (name for name, total in loop.phases.items() if total.first_t >= first.step.t)
    has_new_phase = any(loop.seconds_in(name, case.end_t) >= half for name in new)
    return has_new_phase or first.restarts != last.restarts


def _summary(slowing: Slowing, step: int) -> str:
    ratio = slowing.ratio
    by = f"{ratio:.1f} times as long" if ratio >= 1.95 else f"{percent(ratio - 1)} longer"
    if slowing.is_gradual:
        return f"Steps slowed down gradually from about step {step}, until they took {by}"
    return f"Steps took {by} from about step {step}"


def _where(nodes: list[str]) -> str:
    """The nodes that had a change, of which the first gave the figures."""
    others = len(set(nodes)) - 1
    return f"On {nodes[0]}" + f", and likewise on {others} more" * bool(others) + ": "
