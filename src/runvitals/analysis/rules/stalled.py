"""The job stopped making progress, and did not start again."""

from runvitals.analysis.events import Stall
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import moment
from runvitals.core.units import duration

RULE = Rule("stalled", Scope.ATTEMPT, Topic.STALL)

_IDLE = (
    "Since then its processes have used next to no CPU, and read and written nothing.",
    "a lock, a queue, a peer or a filesystem that does not answer",
)
_BUSY = (
    "It has gone on using CPU.",
    "a loop without end, or a collective that spins while it waits for a peer",
)


class StallEvidence(Evidence):
    stalled_seconds: float
    idle: bool


def find(case: Case) -> Drafts[StallEvidence]:
    """When one rank hangs all do, so one stream's stall stands for the job's."""
    if stalls := case.timeline.select(Stall):
        yield _describe(max(stalls, key=lambda stall: (_is_stuck(stall), stall.case is case)))


def _is_stuck(stall: Stall) -> bool:
    """A busy job may be evaluating, and an idle one without steps may be a server."""
    outcome = stall.case.outcome
    if outcome.exit_code == TIMED_OUT:  # which is also how servers are ended
        return stall.has_steps
    if outcome.kind == "cut_off" or (outcome.kind == "signal" and outcome.signal_name != "SIGINT"):
        return True
    return stall.is_idle and (stall.has_steps or outcome.kind == "failed")


def _describe(stall: Stall) -> Draft[StallEvidence]:
    case, (state, suspects) = stall.case, _IDLE if stall.is_idle else _BUSY
    there = [life for life in case.lives if life.exit_t is None or life.exit_t > stall.t + 5]
    trainers = [life for life in there if life.process.role == "rank"]
    others = [life for life in there if life.process.role != "worker"]
    # Without ranks, the trainer is the largest: the rest are its wrappers and helpers.
    trainers = trainers or sorted(others, key=lambda life: life.last.get("rss_bytes", 0))[-1:]
    pid = trainers[0].process.pid if trainers else case.stream.header.pid
    seen = StallEvidence(stall.seconds, stall.is_idle, since_seconds=stall.t)
    seen.step, seen.phase = case.rollup.step, case.rollup.phase
    where, what, usual = moment(seen.step, seen.phase), "progress", None
    if stall.has_steps:
        longest = duration(case.history.longest_step_seconds)
        what, usual = "step", f"Steps had never been more than {longest} apart."
    summary = f"The job made no {what} in its last {duration(stall.seconds)}"
    details = [f"It stopped after {duration(stall.t)}{where}.", state, usual]
    advice = f"Look for {suspects}. `py-spy dump --pid {pid}` shows where a live process is."
    return Draft(case, _is_stuck(stall), summary, details, advice, seen, trainers, stall)
