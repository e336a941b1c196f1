"""The job stopped making progress, and did not start again."""

from runvitals.analysis import hang_wording
from runvitals.analysis.events import Stall
from runvitals.analysis.hang import Verdict, may_be_progressing
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.saved_stacks import judge_stacks, stacks_since
from runvitals.analysis.stack_groups import StackGroup, groups_as_json
from runvitals.analysis.stack_wording import group_lines
from runvitals.analysis.wording import elapsed, moment
from runvitals.core.stacks import StackFrame
from runvitals.core.units import duration, rank_ranges

RULE = Rule("stalled", Scope.ATTEMPT, Topic.STALL, explains=Topic.SLOWDOWN)

_IDLE = (
    "Since then its processes have used next to no CPU, and read and written nothing.",
    "a lock, a queue, a peer or a filesystem that does not answer",
)
_BUSY = (
    "It has gone on using CPU.",
    "a loop without end, or a collective that spins while it waits for a peer",
)
_AWAITED_SECONDS = 60  # for a rank that is not blocked; a shorter wait is only a note


class StallEvidence(Evidence):
    stalled_seconds: float
    idle: bool
    stacks: list[dict[str, object]] | None = None


def find(case: Case) -> Drafts[StallEvidence]:
    """When one rank hangs all do, so one stream's stall stands for the job's."""
    if not (stalls := case.timeline.select(Stall)):
        return
    stall = max(stalls, key=lambda stall: (_is_a_hang(stall), stall.case is case))
    cases = case.timeline.cases
    found = ((each, stacks_since(each, stall.time - each.start_time)) for each in cases)
    taken = [(each, stacks) for each, stacks in found if stacks]
    verdict = judge_stacks(taken, cases) if taken else None
    if verdict is None or not any(group.frames or group.is_odd for group in verdict.groups):
        yield _without_stacks(stall, verdict)
    elif verdict.kind != "waiting":
        seen = {each for each, _ in taken}
        yield _with_stacks(stall, verdict, [each for each in cases if each not in seen])


def _is_a_hang(stall: Stall) -> bool:
    """Whether it is a fault. A busy job may be evaluating, and an idle one may be a server."""
    outcome = stall.case.outcome
    if stall.is_stuck:
        return True
    if outcome.exit_code == TIMED_OUT:  # which is also how servers are ended
        return stall.has_steps
    if outcome.kind == "cut_off" or (outcome.kind == "signal" and outcome.signal_name != "SIGINT"):
        return True
    return stall.is_idle and (stall.has_steps or outcome.kind == "failed")


def _with_stacks(stall: Stall, verdict: Verdict, unseen: list[Case]) -> Draft[StallEvidence]:
    cases, is_problem = stall.case.timeline.cases, _is_a_hang(stall)
    cause, advice = hang_wording.cause(verdict), hang_wording.advice(verdict)
    at_fault = [*verdict.lost] or [m.life for each in verdict.odd for m in each.members if m.life]
    elsewhere = [rank for each in unseen for rank in _living_ranks(each, stall)]
    if elsewhere and not at_fault:
        ranks = f"rank{'s' * (len(elsewhere) > 1)} {rank_ranges(elsewhere)}"
        cause, advice = f"No stacks were taken of {ranks}", "Look at what was going on there."
        # Their recorders saw no standstill, so they may have been writing a checkpoint.
        is_problem &= (stall.has_steps and stall.seconds >= 120) or not stall.is_stuck
    elif verdict.is_one_sided and stall.is_stuck:
        is_problem = stall.seconds >= _AWAITED_SECONDS
        is_problem &= not any(map(may_be_progressing, verdict.odd))
    elif verdict.kind != "stuck" and not stall.has_steps and len(cases) > 1:
        is_problem &= not stall.is_stuck
    # A finding is of one node, and PIDs mean nothing on another.
    case = next((each for each in cases if at_fault and each.has(at_fault[0])), stall.case)
    local = {id(life) for each in case.on_node for life in each.lives}
    seen = _evidence(stall)
    seen.since_seconds, seen.stacks = stall.time - case.start_time, groups_as_json(verdict.groups)
    seen.locate(_frame_at_fault(verdict))
    since = f", since step {seen.step}" * stall.has_steps + moment(None, seen.phase)
    summary = f"No progress for {duration(stall.seconds)}{since}. {cause}"
    details = [*group_lines(verdict.groups), hang_wording.remark(verdict)]
    at_fault = [life for life in at_fault if id(life) in local]
    first = stall.case.timeline.cause  # which may be the same stall in another stream
    event = first if isinstance(first, Stall) else stall
    return Draft(case, is_problem, summary, details, advice, seen, at_fault, event)


def _without_stacks(stall: Stall, verdict: Verdict | None) -> Draft[StallEvidence]:
    case, (state, suspects) = stall.case, _IDLE if stall.is_idle else _BUSY
    there = [life for life in case.lives if life.exit_t is None or life.exit_t > stall.t + 5]
    trainers = [life for life in there if life.process.role == "rank"]
    others = [life for life in there if life.process.role != "worker"]
    # Without ranks, the trainer is the largest: the rest are its wrappers and helpers.
    trainers = trainers or sorted(others, key=lambda life: life.last.get("rss_bytes", 0))[-1:]
    seen = _evidence(stall)
    where, what, usual = moment(seen.step, seen.phase), "progress", None
    if stall.has_steps:
        longest = duration(case.history.longest_step_seconds)
        what, usual = "step", f"Steps had never been more than {longest} apart."
    summary = f"The job made no {what} in its last {duration(stall.seconds)}"
    missing = (group.process.missing for group in (verdict.groups if verdict else []))
    why = next((f"There are no stacks: {each}." for each in missing if each), None)
    details = [f"It stopped after {elapsed(case, stall.t)}{where}.", state, usual, why]
    advice = f"Look for {suspects}."
    if case.outcome.kind == "running" or case.outcome.detached:
        advice += " `runvitals stacks` shows where it stands now."
    return Draft(case, _is_a_hang(stall), summary, details, advice, seen, trainers, stall)


def _evidence(stall: Stall) -> StallEvidence:
    step, phase = stall.case.rollup.step, stall.case.rollup.phase
    return StallEvidence(
        stall.seconds, stall.is_idle, since_seconds=stall.t, step=step, phase=phase
    )


def _frame_at_fault(verdict: Verdict) -> StackFrame | None:
    """The odd process's line or, if it runs none of the user's code, the line that waits for it."""
    group: StackGroup | None = next(iter(verdict.odd), None)
    for _ in verdict.groups:
        if group is None or group.own_frame:
            break
        parent = group.process.parent_pid
        group = next((each for each in verdict.groups if parent in each.pids), None)
    return group.own_frame if group else None


def _living_ranks(case: Case, stall: Stall) -> list[int]:
    t, trainers = stall.time + stall.seconds / 2 - case.start_time, case.stream.trainers
    return [rank for rank, life in trainers.items() if t < (life.exit_t or case.end_t)]
