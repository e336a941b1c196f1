"""Who raised what, at which line, and who only failed because of it."""

import re
from collections.abc import Iterator

from runvitals.analysis.error_report import (
    ErrorEvidence,
    culprit,
    evidence_of,
    name_raisers,
    report_error,
    where_raised,
)
from runvitals.analysis.events import Death, JobError, ranks_of
from runvitals.analysis.incidents import Incident
from runvitals.analysis.last_words import last_lines
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.shortages import check_shortage
from runvitals.analysis.signatures import Origin
from runvitals.analysis.wording import (
    capitalised,
    clipped,
    describe_error,
    name_ranks,
    quote_stderr,
    who_raised,
)
from runvitals.core.stacks import ExceptionInfo

RULE = Rule("exception", Scope.ATTEMPT, Topic.ERROR, replaces=Topic.STALL)

_NOTES, _RIVALS_SHOWN, _MESSAGE_LINES, _LINE_CHARACTERS = 3, 4, 3, 160
_TOPICS = {
    "open_files": Topic.OUT_OF_FILES,
    "shared_memory": Topic.OUT_OF_SHARED_MEMORY,
    "disk": Topic.OUT_OF_DISK,
    "threads": Topic.OUT_OF_THREADS,
}
_BOILERPLATE = re.compile(r"CUDA kernel errors might|For debugging consider|Compile with `TORCH")


def find(case: Case) -> Drafts[ErrorEvidence]:
    notes: dict[object, Draft[ErrorEvidence]] = {}
    for incident in case.timeline.incidents:
        if not isinstance(error := incident.cause, JobError) or error.origin is Origin.STOP:
            continue
        if incident is not case.timeline.failure:
            notes.setdefault(error.fault.identity, _as_the_cause(error, incident))
        elif rivals := incident.rival_errors:
            yield _as_one_of_several(error, rivals)
        elif error.origin is Origin.PEER or error.fault.signature.name == "launcher":
            yield _as_only_an_effect(error, incident)
        else:
            yield _as_the_cause(error, incident)
    yield from [*notes.values()][-_NOTES:]


def _as_the_cause(error: JobError, incident: Incident) -> Draft[ErrorEvidence]:
    fault, report = error.fault, report_error(error, incident)
    seen, lives = report.evidence, report.lives
    details = [*report.where, *_rest_of_message(fault.error), *report.chain]
    advice = fault.signature.advice
    if shortage := check_shortage(error):
        details, advice = [*details, shortage.detail], shortage.advice
        seen.figures = {name: x for name, x in shortage.figures.items() if x is not None}
    details.append(report.aftermath)
    verb = "logged" if error.how == "logged" else "raised"
    summary = f"{report.who} {verb} {describe_error(fault.error)}"
    is_problem, topic = incident is error.case.timeline.failure, _TOPICS.get(fault.signature.name)
    topic = topic and topic | Topic.ERROR
    return Draft(error.case, is_problem, summary, details, advice, seen, lives, error, topic)


def _as_one_of_several(error: JobError, rivals: list[JobError]) -> Draft[ErrorEvidence]:
    seen, errors = evidence_of(error), [error, *rivals]
    seen.nodes = []
    seen.rival_ranks = ranks_of(errors) or None
    distinct = {each.fault.identity: each for each in reversed(errors)}
    details = []
    for each in [*distinct.values()][::-1][:_RIVALS_SHOWN]:
        alike = [other for other in errors if other.fault.identity == each.fault.identity]
        lives = [life for other in alike if (life := culprit(other))]
        who = name_raisers(
            each, lives, ranks_of(alike), sorted({other.case.node for other in alike})
        )
        details += [f"{who} raised {describe_error(each.fault.error)}", *where_raised(each)]
    summary = "Different errors came at nearly the same time, and any of them may have been first"
    return Draft(error.case, True, summary, details, "", seen, [], error)


def _as_only_an_effect(error: JobError, incident: Incident) -> Draft[ErrorEvidence]:
    seen = evidence_of(error)
    victims = [each for each in incident.errors if each.origin is Origin.PEER]
    seen.nodes = []
    seen.victim_ranks = ranks_of(victims) or None
    if not victims:
        summary = "The launcher reports that a rank failed, but that rank's error was not seen"
        details = quote_stderr(last_lines(error.case), _LINE_CHARACTERS)
        return Draft(error.case, True, summary, details, "", seen, [], error)
    who = capitalised(name_ranks(seen.victim_ranks)) if seen.victim_ranks else who_raised(error)
    summary = f"{who} lost a peer, and the record does not show why that one left"
    details = [*where_raised(error)]
    recorded = {rank for case in error.case.timeline.cases for rank in case.stream.trainers}
    advice = "Read the output of the ranks that are not in this record."
    if silent := sorted(recorded - {*(seen.victim_ranks or ())}):
        advice = f"Start with the output of {name_ranks(silent)}, where no such error was seen."
    if left := _ranks_that_ended_well(error):
        details.append(f"{capitalised(name_ranks(left))} had ended by then, with no error.")
        advice = "Ranks that leave early may have had fewer batches than the others."
    return Draft(error.case, True, summary, details, advice, seen, [], error)


def _rest_of_message(error: ExceptionInfo) -> Iterator[str]:
    lines = (line.strip() for line in error.message.strip().split("\n")[1:])
    telling = [line for line in lines if line and not _BOILERPLATE.match(line)]
    return (f"  {clipped(line, _LINE_CHARACTERS)}" for line in telling[:_MESSAGE_LINES])


def _ranks_that_ended_well(error: JobError) -> list[int]:
    """Those that had exited with 0, which is known only where deaths are followed."""
    timeline = error.case.timeline
    failed = {id(each.life) for each in timeline.events if isinstance(each, Death | JobError)}
    return [
        rank
        for case in timeline.cases
        for rank, life in case.stream.trainers.items()
        if "deaths" in case.rollup.sources and id(life) not in failed and life.exit_t is not None
        if life.exit_t < case.sampled_by(error.time - case.start_time)
    ]
