"""Who raised what, at which line, and who only failed because of it."""

import re
from collections.abc import Iterator

from runvitals.analysis.chains import frame_to_show
from runvitals.analysis.events import Death, JobError, Stall
from runvitals.analysis.incidents import Incident
from runvitals.analysis.last_words import last_lines
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.shortages import check_shortage
from runvitals.analysis.signatures import Origin
from runvitals.analysis.wording import (
    capitalised,
    clipped,
    describe,
    describe_error,
    name_ranks,
    place,
    root_cause_warning,
    source_line,
    who_raised,
)
from runvitals.core.stacks import ExceptionInfo, own_frame
from runvitals.core.units import duration
from runvitals.recording.rollup import Life

RULE = Rule("exception", Scope.ATTEMPT, Topic.ERROR, replaces=Topic.STALL)

_NOTES, _RIVALS_SHOWN, _MESSAGE_LINES, _LINE_CHARACTERS = 3, 4, 3, 160
_SHUTDOWN_SECONDS = 5  # Python can take this long to end, with large libraries loaded
_TOPICS = {
    "open_files": Topic.OUT_OF_FILES,
    "shared_memory": Topic.OUT_OF_SHARED_MEMORY,
    "disk": Topic.OUT_OF_DISK,
    "threads": Topic.OUT_OF_THREADS,
}
_BOILERPLATE = re.compile(r"CUDA kernel errors might|For debugging consider|Compile with `TORCH")


class ErrorEvidence(Evidence):
    type: str
    message: str
    chain: list[ExceptionInfo]
    how: str
    signature: str | None = None
    thread: str | None = None
    file: str | None = None
    line: int | None = None
    function: str | None = None
    source: str | None = None
    in_library: bool | None = None  # no frame is the user's own, so that is the innermost
    exit_code: int | None = None
    rank: int | None = None
    ranks: list[int] | None = None
    victim_ranks: list[int] | None = None
    rival_ranks: list[int] | None = None
    followed_by: list[ExceptionInfo] | None = None
    figures: dict[str, float] | None = None  # of the record, where the error is of a shortage


def find(case: Case) -> Drafts[ErrorEvidence]:
    notes: dict[object, Draft[ErrorEvidence]] = {}
    for incident in case.timeline.incidents:
        if not isinstance(error := incident.cause, JobError) or error.origin is Origin.STOP:
            continue
        if incident is not case.timeline.failure:
            notes.setdefault(error.fault.identity, _as_the_cause(error, incident))
        elif incident.rivals and (rivals := _rivals(incident)):
            yield _as_one_of_several(error, rivals)
        elif error.origin is Origin.PEER or error.fault.signature.name == "launcher":
            yield _as_only_an_effect(error, incident)
        else:
            yield _as_the_cause(error, incident)
    yield from [*notes.values()][-_NOTES:]


def _as_the_cause(error: JobError, incident: Incident) -> Draft[ErrorEvidence]:
    fault, seen = error.fault, _evidence(error)
    alike = [each for each in incident.errors if each.fault.identity == fault.identity]
    alike = [each for each in alike if not each.is_echo]
    culprits = {id(life): (each.case, life) for each in alike if (life := _culprit(each))}
    lives = [life for _, life in culprits.values()]
    ranks = sorted({each.rank for each in alike if each.rank is not None})
    seen.rank, seen.ranks = error.rank, ranks or None
    seen.nodes = sorted({each.case.node for each in alike})
    victims = [each for each in incident.errors if each.origin in (Origin.PEER, Origin.TIMEOUT)]
    seen.victim_ranks = sorted({r for e in victims if (r := e.rank) is not None} - {*ranks}) or None
    details = [*_where(error), *_rest_of_message(fault.error), *_chain(error)]
    advice = fault.signature.advice
    if shortage := check_shortage(error):
        details, advice = [*details, shortage.detail], shortage.advice
        seen.figures = {name: x for name, x in shortage.figures.items() if x is not None}
    details.append(" ".join(_sequel(error, incident, seen.victim_ranks, lives)))
    verb = "logged" if error.how == "logged" else "raised"
    summary = f"{_who(error, lives, ranks, seen.nodes)} {verb} {describe_error(fault.error)}"
    is_problem, topic = incident is error.case.timeline.failure, _TOPICS.get(fault.signature.name)
    topic = topic and topic | Topic.ERROR
    return Draft(error.case, is_problem, summary, details, advice, seen, lives, error, topic)


def _as_one_of_several(error: JobError, rivals: list[JobError]) -> Draft[ErrorEvidence]:
    seen, errors = _evidence(error), [error, *rivals]
    seen.nodes = []
    seen.rival_ranks = sorted({each.rank for each in errors if each.rank is not None}) or None
    distinct = {each.fault.identity: each for each in reversed(errors)}
    details = []
    for each in [*distinct.values()][::-1][:_RIVALS_SHOWN]:
        alike = [other for other in errors if other.fault.identity == each.fault.identity]
        ranks = sorted({other.rank for other in alike if other.rank is not None})
        lives = [life for other in alike if (life := _culprit(other))]
        who = _who(each, lives, ranks, sorted({other.case.node for other in alike}))
        details += [f"{who} raised {describe_error(each.fault.error)}", *_where(each)]
    summary = "Different errors came at nearly the same time, and any of them may have been first"
    return Draft(error.case, True, summary, details, "", seen, [], error)


def _as_only_an_effect(error: JobError, incident: Incident) -> Draft[ErrorEvidence]:
    seen = _evidence(error)
    victims = [each for each in incident.errors if each.origin is Origin.PEER]
    seen.nodes = []
    seen.victim_ranks = sorted({each.rank for each in victims if each.rank is not None}) or None
    if not victims:
        summary = "The launcher reports that a rank failed, but that rank's error was not seen"
        quoted = [f"  {clipped(line, _LINE_CHARACTERS)}" for line in last_lines(error.case, 5)]
        details = ["The job's last lines on stderr were:", *quoted] * bool(quoted)
        return Draft(error.case, True, summary, details, "", seen, [], error)
    who = capitalised(name_ranks(seen.victim_ranks)) if seen.victim_ranks else who_raised(error)
    summary = f"{who} lost a peer, and the record does not show why that one left"
    details = [*_where(error)]
    recorded = {rank for case in error.case.timeline.cases for rank in case.stream.trainers}
    advice = "Read the output of the ranks that are not in this record."
    if silent := sorted(recorded - {*(seen.victim_ranks or ())}):
        advice = f"Start with the output of {name_ranks(silent)}, where no such error was seen."
    if left := _ranks_that_ended_well(error):
        details.append(f"{capitalised(name_ranks(left))} had ended by then, with no error.")
        advice = "Ranks that leave early may have had fewer batches than the others."
    return Draft(error.case, True, summary, details, advice, seen, [], error)


def _rivals(incident: Incident) -> list[JobError]:
    return [each for each in incident.rivals if isinstance(each, JobError)]


def _evidence(error: JobError) -> ErrorEvidence:
    fault, case, life = error.fault, error.case, error.life
    seen = ErrorEvidence(fault.error.type, fault.error.message, fault.chain, error.how)
    seen.elapsed_seconds, seen.thread = error.t, error.thread_name
    seen.signature = fault.signature.name or None
    deaths = (death for death in case.timeline.select(Death, case) if death.error is error)
    seen.exit_code = next((death.exit_code for death in deaths if death.life is life), None)
    seen.followed_by = error.followed_by.fault.chain if error.followed_by else None
    if error.could_be_fatal:
        seen.step, seen.phase = case.rollup.step, life.last_phase if life else None
    if frame := fault.frame:
        seen.file, seen.line, seen.function = frame.file, frame.line, frame.function
        seen.source, seen.in_library = frame.source, None if frame.is_users_own else True
    return seen


def _culprit(error: JobError) -> Life | None:
    """A parent that tells of a lost child is not at fault."""
    return error.worker if error.worker or error.origin is Origin.CHILD else error.life


def _who(error: JobError, lives: list[Life], ranks: list[int], nodes: list[str]) -> str:
    """The node goes before the message, which may be long."""
    has_nodes = len({case.node for case in error.case.timeline.cases}) > 1
    where = f"{', '.join(nodes) if len(nodes) <= 2 else f'{len(nodes)} nodes'}" * has_nodes
    if len(ranks) > 1:
        who = f"Workers of {name_ranks(ranks)}" if error.fault.is_remote else name_ranks(ranks)
        return capitalised(who) + f" ({where})" * has_nodes
    is_a_workers = error.worker is not None and error.fault.is_remote
    who = describe(lives) if lives[1:] or is_a_workers else who_raised(error)
    if error.fault.is_remote and not error.worker:
        who = f"A worker of {who[0].lower()}{who[1:]}"
    elif error.how == "thread":
        name = (error.thread_name or "").removeprefix("Thread").lstrip("-")
        who = f"Thread {name}".strip() + f" of {who[0].lower()}{who[1:]}"
    if "(pid " in who:
        return who.replace("(pid ", f"({where}, pid " if where else "(pid ")
    return who + f" ({where})" * has_nodes


def _where(error: JobError) -> Iterator[str]:
    if frame := error.fault.frame:
        yield source_line(frame)
        if not frame.is_users_own:
            yield "That is the innermost frame: none is in the job's own code."


def _rest_of_message(error: ExceptionInfo) -> Iterator[str]:
    lines = (line.strip() for line in error.message.strip().split("\n")[1:])
    telling = [line for line in lines if line and not _BOILERPLATE.match(line)]
    return (f"  {clipped(line, _LINE_CHARACTERS)}" for line in telling[:_MESSAGE_LINES])


def _chain(error: JobError) -> Iterator[str]:
    fault = error.fault
    if (inner := frame_to_show(fault.error.frames)) and inner != fault.frame:
        yield f"That line only received it. The worker raised it in a library, at {place(inner)}."
    elif fault.is_remote and error.worker and (frame := own_frame(fault.chain[0].frames)):
        yield f"{who_raised(error)} raised it again, at {place(frame)}."
    if fault.hidden_by:
        yield f"That led to the error which Python printed last, {_with_place(fault.hidden_by)}."
    if fault.context and (fault.context.relation == "cause" or own_frame(fault.context.frames)):
        yield f"It was raised while handling {_with_place(fault.context)}."


def _with_place(error: ExceptionInfo) -> str:
    frame = frame_to_show(error.frames)
    return describe_error(error).rstrip(".") + (f", at {place(frame)}" if frame else "")


def _sequel(
    error: JobError, incident: Incident, victims: list[int] | None, lives: list[Life]
) -> Iterator[str]:
    case = error.case
    if error.was_restarted:
        yield f"That was after {duration(error.t)}, and the launcher restarted its ranks."
    elif incident is not case.timeline.failure:
        is_at_the_end = case.has_gone_wrong and not case.made_steps_after(error.t)
        yield f"That was after {duration(error.t)}."
        yield "It may or may not be why the job failed." if is_at_the_end else "The job went on."
    if incident is not case.timeline.failure:
        return
    if error.how == "logged":
        yield "It had caught that, but exited with a failure straight afterwards."
    if later := error.followed_by:
        yield f"{who_raised(later)} failed {duration(max(0, later.t - error.t))} later,"
        yield f"of {_with_place(later.fault.error)}."
        if later.origin is Origin.OWN:
            yield "That may have come of this error, but the record shows only their order."
    if victims:
        they, them = "they" if len(victims) > 1 else "it", "them" if lives[1:] else "it"
        yield f"{capitalised(name_ranks(victims))} failed because {they} lost {them}."
    if warning := root_cause_warning(incident, lives):
        yield warning
    if stalls := [each for each in incident.aftermath if isinstance(each, Stall)]:
        yield f"The job then made no progress for {duration(stalls[0].seconds)}."
    elif error.how == "thread" and not later and not victims:
        yield "Its process then exited with a failure, but the record shows only their order."
    if error.how == "exit" and (seconds := _seconds_outlived(error)) > _SHUTDOWN_SECONDS:
        yield f"It called exit, but ran on for {duration(seconds)}."
        yield "If it caught that exit, it failed of something else."
    if case.hidden_failure:
        yield "The script around it went on, and exited with 0: see `set -e` and `set -o pipefail`."
    if error.how == "printed":
        yield "This was read from the end of its stderr."


def _seconds_outlived(error: JobError) -> float:
    deaths = (each for each in error.case.timeline.select(Death, error.case) if each.error is error)
    return next((death.t - error.t for death in deaths if death.life is error.life), 0)


def _ranks_that_ended_well(error: JobError) -> list[int]:
    """Only where deaths are followed does the lack of one show an exit with 0."""
    timeline = error.case.timeline
    failed = {id(each.life) for each in timeline.events if isinstance(each, Death | JobError)}
    return [
        rank
        for case in timeline.cases
        for rank, life in case.stream.trainers.items()
        if "deaths" in case.rollup.sources and id(life) not in failed and life.exit_t is not None
        if case.start_time + life.exit_t < error.time + 2 * case.interval_seconds + 1
    ]
