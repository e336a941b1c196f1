"""A stream was cut off, and then the rest of the job failed."""

from runvitals.analysis.events import Silence
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import describe_ranks
from runvitals.core.units import duration

RULE = Rule("killed", Scope.STREAM, Topic.SILENCE, label="death")

_ADVICE = "Its recorder went with it. Look for a lost node, a preemption, or a killed container."


class SilenceEvidence(Evidence):
    ranks: list[int] | None
    silent: bool = True


def find(case: Case) -> Drafts[SilenceEvidence]:
    failure = case.timeline.failure
    for silence in case.timeline.select(Silence, case):
        if failure and silence is failure.cause:
            how, when = "first", f"{duration(failure.aftermath[0].time - silence.time)} before"
        elif failure and silence in failure.rivals:
            how, when = "too, perhaps first", "about when"
        else:
            continue
        ranks, lives = sorted(case.stream.trainers), list(case.stream.trainers.values())
        summary = f"{describe_ranks(lives) if lives else 'A part of the job'} fell silent {how}"
        details = [f"That record stops with no ending, {when} the rest of the job failed."]
        seen = SilenceEvidence(ranks or None, elapsed_seconds=silence.t, step=case.rollup.step)
        yield Draft(case, silence is failure.cause, summary, details, _ADVICE, seen, lives, silence)
