"""Words for an error: who raised it, at which line, and who only failed because of it."""

from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.aftermath import root_cause_warning
from runvitals.analysis.chains import frame_to_show
from runvitals.analysis.events import Death, JobError, Stall, ranks_of
from runvitals.analysis.incidents import Incident
from runvitals.analysis.rule import Evidence
from runvitals.analysis.signatures import Origin
from runvitals.analysis.wording import (
    capitalised,
    describe,
    describe_error,
    elapsed,
    name_ranks,
    place,
    source_line,
    uncapitalised,
    who_raised,
)
from runvitals.core.stacks import ExceptionInfo, own_frame
from runvitals.core.units import duration
from runvitals.recording.rollup import Life

_SHUTDOWN_SECONDS = 5  # Python can take this long to end, with large libraries loaded


class ErrorEvidence(Evidence):
    type: str
    message: str
    chain: list[ExceptionInfo]
    how: str
    signature: str | None = None
    thread: str | None = None
    source: str | None = None
    in_library: bool | None = None  # no frame is the user's own, so that is the innermost
    exit_code: int | None = None
    rank: int | None = None
    ranks: list[int] | None = None
    victim_ranks: list[int] | None = None
    rival_ranks: list[int] | None = None
    followed_by: list[ExceptionInfo] | None = None
    figures: dict[str, float] | None = None  # of the record, where the error is of a shortage


class ErrorReport(NamedTuple):
    who: str
    lives: list[Life]  # at fault
    where: list[str]
    chain: list[str]
    aftermath: str
    evidence: ErrorEvidence


def report_error(
    error: JobError, incident: Incident, alike: list[JobError] | None = None
) -> ErrorReport:
    """Describe the cause of `incident`.

    Errors that are `alike` (by default, in type and line) are reported as one.
    """
    seen = evidence_of(error)
    if alike is None:
        alike = [each for each in incident.errors if each.fault.identity == error.fault.identity]
    alike = [each for each in alike if not each.is_echo]
    lives = list({id(life): life for each in alike if (life := culprit(each))}.values())
    ranks = ranks_of(alike)
    seen.rank, seen.ranks = error.rank, ranks or None
    seen.nodes = sorted({each.case.node for each in alike})
    victims = ranks_of(each for each in incident.errors if each.lacked_a_peer)
    seen.victim_ranks = [rank for rank in victims if rank not in ranks] or None
    who = name_raisers(error, lives, ranks, seen.nodes)
    aftermath = " ".join(_aftermath(error, incident, seen.victim_ranks, lives))
    return ErrorReport(who, lives, [*where_raised(error)], [*_chain(error)], aftermath, seen)


def evidence_of(error: JobError) -> ErrorEvidence:
    fault, case, life = error.fault, error.case, error.life
    seen = ErrorEvidence(fault.error.type, fault.error.message, fault.chain, error.how)
    seen.elapsed_seconds, seen.thread = error.t, error.thread_name
    seen.signature = fault.signature.name or None
    seen.exit_code = death.exit_code if (death := _death_of(error)) else None
    seen.followed_by = error.followed_by.fault.chain if error.followed_by else None
    if error.could_be_fatal:
        seen.step, seen.phase = case.rollup.step, life.last_phase if life else None
    if frame := fault.frame:
        seen.locate(frame)
        seen.source, seen.in_library = frame.source, None if frame.is_users_own else True
    return seen


def culprit(error: JobError) -> Life | None:
    """The process at fault: the worker, where a parent only reports what happened to it."""
    return error.worker if error.worker or error.origin is Origin.CHILD else error.life


def name_raisers(error: JobError, lives: list[Life], ranks: list[int], nodes: list[str]) -> str:
    """Who raised it, with the node, which would be lost at the end of a long message."""
    has_nodes = len(error.case.timeline.by_node) > 1
    where = (", ".join(nodes) if len(nodes) <= 2 else f"{len(nodes)} nodes") * has_nodes
    if len(ranks) > 1:
        who = f"Workers of {name_ranks(ranks)}" if error.fault.is_remote else name_ranks(ranks)
        return capitalised(who) + f" ({where})" * has_nodes
    is_a_workers = error.worker is not None and error.fault.is_remote
    who = describe(lives) if lives[1:] or is_a_workers else who_raised(error)
    if error.fault.is_remote and not error.worker:
        who = f"A worker of {uncapitalised(who)}"
    elif error.how == "thread":
        name = (error.thread_name or "").removeprefix("Thread").lstrip("-")
        who = f"Thread {name}".strip() + f" of {uncapitalised(who)}"
    if "(pid " in who:
        return who.replace("(pid ", f"({where}, pid " if where else "(pid ")
    return who + f" ({where})" * has_nodes


def where_raised(error: JobError) -> Iterator[str]:
    if frame := error.fault.frame:
        yield source_line(frame)
        if not frame.is_users_own:
            yield "That is the innermost frame: none is in the job's own code."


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


def _aftermath(
    error: JobError, incident: Incident, victims: list[int] | None, lives: list[Life]
) -> Iterator[str]:
    case = error.case
    if error.was_restarted:
        yield f"That was after {elapsed(case, error.t)}, and the launcher restarted its ranks."
    elif incident is not case.timeline.failure:
        is_at_the_end = case.has_gone_wrong and not case.made_steps_after(error.t)
        yield f"That was after {elapsed(case, error.t)}."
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
    if error.how == "exit" and (end := _death_of(error)) and end.t - error.t > _SHUTDOWN_SECONDS:
        yield f"It called exit, but ran on for {duration(end.t - error.t)}."
        yield "If it caught that exit, it failed of something else."
    if case.hidden_failure:
        yield "The script around it went on, and exited with 0: see `set -e` and `set -o pipefail`."
    if error.how == "printed":
        yield "This was read from the end of its stderr."


def _death_of(error: JobError) -> Death | None:
    deaths = error.case.timeline.select(Death, error.case)
    return next((each for each in deaths if each.error is error and each.life is error.life), None)
