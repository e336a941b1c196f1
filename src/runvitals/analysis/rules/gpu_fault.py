"""A GPU of the job's had a fault: whether it is the program's or the hardware's, and what to do."""

from typing import Literal

from runvitals.analysis.error_report import report_error
from runvitals.analysis.events import Death, JobError, OutOfMemory, Stall, TimelineEvent
from runvitals.analysis.gpu.card import own_cards
from runvitals.analysis.gpu.faults import (
    GpuFault,
    find_faults,
    hardware_error,
    has_led_to,
    is_of_a_gpu,
    unfit_from_the_start,
)
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, setting
from runvitals.analysis.wording import describe, describe_device, describe_error, elapsed
from runvitals.core.gpu_health import Severity
from runvitals.core.stacks import ExceptionInfo
from runvitals.core.units import duration
from runvitals.recording.rollup import Life

_EFFECTS = Topic.ERROR | Topic.DEATH | Topic.STALL | Topic.TIMEOUT | Topic.OUT_OF_GPU_MEMORY
RULE = Rule("gpu_fault", Scope.ATTEMPT, Topic.GPU_FAULT, replaces=_EFFECTS, label="GPU fault")

_SIGNS_SHOWN = 4
_OF_THE_ERROR = ("type", "message", "chain", "file", "line", "function", "rank", "victim_ranks")
_EXCLUDE = "Rerun it with this node excluded ({how}), and tell whoever runs the node"
_TELL = "Tell whoever runs the node."
_ACTIONS = {
    Severity.UNKNOWN: (
        "rerun",
        "Rerun it on another node. If it fails there too, suspect the code.",
    ),
    Severity.PROGRAM: (
        "fix_program",
        "Look for an index out of range: CUDA_LAUNCH_BLOCKING=1 gives the true line, and "
        "`compute-sanitizer` the access. Suspect the card only if the job works on other cards.",
    ),
    Severity.CONTAINED: (
        "rerun",
        "Rerun it; the same node will do. If it recurs, exclude the node.",
    ),
    Severity.HARDWARE: ("exclude_node", f"{_EXCLUDE}."),
    Severity.RESET: ("exclude_node", f"{_EXCLUDE}: the card needs a reset, or repair."),
    Severity.LOST: ("exclude_node", f"{_EXCLUDE}: it needs a reboot."),
}
_BLAME = {
    "program": "That is usually the program's fault, not the card's.",
    "hardware": "That is the hardware's fault, not the program's.",
    "unknown": "The program or the hardware may be at fault.",
}


class FaultEvidence(Evidence):
    by: Literal["program", "hardware", "unknown"]
    action: str
    xids: list[int] | None = None
    uncorrected_errors: int | None = None
    # Of the error that the job then raised.
    type: str | None = None
    message: str | None = None
    chain: list[ExceptionInfo] | None = None
    rank: int | None = None
    victim_ranks: list[int] | None = None


def find(case: Case) -> Drafts[FaultEvidence]:
    timeline = case.timeline
    cause = timeline.cause
    faults = [fault for each in timeline.cases for fault in find_faults(each)]
    faults.sort(key=lambda fault: (-fault.severity, not fault.card.device.used_by_job))
    if fatal := cause and next((each for each in faults if has_led_to(each, cause)), None):
        yield _draft(fatal, cause, is_problem=True)
    elif isinstance(cause, JobError) and (words := hardware_error(cause)):
        yield _by_the_error_alone(cause, words)
    elif isinstance(cause, JobError) and is_of_a_gpu(cause):
        yield from (_as_old(fault) for fault in [*unfit_from_the_start(cause.case)][:1])
    told = {fatal.card.device.uuid} if fatal else set()
    for fault in faults:
        device = fault.card.device
        if device.uuid not in told and _is_worth_telling(fault):
            told.add(device.uuid)
            has_other_cause = isinstance(cause, JobError | OutOfMemory)
            is_grave = fault.hits_every_process and bool(device.used_by_job)
            yield _draft(fault, None, is_problem=is_grave and not has_other_cause)


def _is_worth_telling(fault: GpuFault) -> bool:
    """Whether to report a fault that did not end the job."""
    if fault.severity >= Severity.HARDWARE:
        return True
    is_anothers = fault.may_be_a_neighbours and not fault.case.has_failed
    return bool(fault.card.device.used_by_job) and not is_anothers


def _draft(
    fault: GpuFault, cause: TimelineEvent | None, *, is_problem: bool
) -> Draft[FaultEvidence]:
    case, device, signs = fault.case, fault.card.device, fault.signs
    can_stay = fault.is_contained and fault.severity < Severity.RESET
    seen, advice = _evidence(case, Severity.CONTAINED if can_stay else fault.severity)
    seen.device, seen.elapsed_seconds = device.uuid, fault.t
    seen.xids = [*dict.fromkeys(each.xid for each in signs if each.xid)] or None
    seen.uncorrected_errors = sum(each.uncorrected_errors for each in signs) or None
    first, *others = dict.fromkeys(each.words for each in signs)
    summary = f"{describe_device(device)} {first}"
    also = f" It also {', and '.join(others[:_SIGNS_SHOWN])}." * bool(others)
    when = elapsed(case, fault.t)
    details = [f"That was after {when}, on {device.name} ({device.uuid}).{also}"]
    details.append(_BLAME[seen.by])
    lives: list[Life] = []
    if cause:
        aftermath, lives = _aftermath(cause, seen)
        details += aftermath
    elif not device.used_by_job:
        details.append("Nothing shows whether the job used that card.")
        advice = _TELL * (seen.action == "exclude_node")
    elif not fault.hits_every_process:
        details.append("The driver does not say which process caused it.")
        advice = _TELL * (seen.action == "exclude_node")
    elif not case.has_failed:
        advice = f"Distrust what it computed since. {advice}"
    at_fault = lives if seen.by == "program" else []
    return Draft(case, is_problem, summary, details, advice, seen, at_fault, cause)


def _by_the_error_alone(error: JobError, words: str) -> Draft[FaultEvidence]:
    seen, advice = _evidence(error.case, Severity.HARDWARE)
    seen.elapsed_seconds, label = error.t, "A GPU"
    if len(cards := own_cards(error.case)) == 1:
        device = cards[0].device
        seen.device, label = device.uuid, describe_device(device)
    details = [_BLAME[seen.by], *_aftermath(error, seen)[0]]
    return Draft(error.case, True, f"{label} had an {words}", details, advice, seen, [], error)


def _as_old(fault: GpuFault) -> Draft[FaultEvidence]:
    device, (seen, advice) = fault.card.device, _evidence(fault.case, fault.severity)
    seen.device, label = device.uuid, describe_device(device)
    details = ["That dates from before the job, and may or may not be why the job failed."]
    return Draft(fault.case, False, f"{label} {fault.signs[0].words}", details, advice, seen)


def _evidence(case: Case, severity: Severity) -> tuple[FaultEvidence, str]:
    action, advice = _ACTIONS[severity]
    advice = advice.format(how=setting(case, Setting.OTHER_NODE) or "Slurm: `--exclude`")
    if severity >= Severity.CONTAINED:
        return FaultEvidence("hardware", action), advice
    return FaultEvidence("program" if severity is Severity.PROGRAM else "unknown", action), advice


def _aftermath(cause: TimelineEvent, seen: FaultEvidence) -> tuple[list[str], list[Life]]:
    """How the job then failed, and in which processes."""
    if isinstance(cause, JobError) and (incident := cause.case.timeline.failure):
        report = report_error(cause, incident)
        for name in _OF_THE_ERROR:
            setattr(seen, name, getattr(report.evidence, name))
        raised = f"{report.who} then raised {describe_error(cause.fault.error)}"
        return [raised, *report.where, report.aftermath], report.lives
    if isinstance(cause, Death):
        how = f"died by {cause.signal}" if cause.signal else "failed"
        return [f"{describe([cause.life])} then {how}."], [cause.life]
    if isinstance(cause, Stall):
        return [f"The job then made no progress for {duration(cause.seconds)}."], []
    return ["The job then failed."], []
