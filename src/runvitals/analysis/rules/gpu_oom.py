"""The job failed because a GPU refused it memory: why that was, and the remedy for that cause."""

import msgspec

from runvitals.analysis.error_report import ErrorEvidence, report_error
from runvitals.analysis.events import JobError
from runvitals.analysis.gpu.card import card_state
from runvitals.analysis.gpu.oom_causes import diagnose, was_full
from runvitals.analysis.gpu.oom_shares import shares_of
from runvitals.analysis.gpu.oom_texts import read_refusal
from runvitals.analysis.gpu.oom_wording import Oom, figures, headline, remedy
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.wording import describe_device, describe_error, uncapitalised, who_raised

RULE = Rule(
    "gpu_oom",
    Scope.ATTEMPT,
    Topic.OUT_OF_GPU_MEMORY,
    explains=Topic.GPU_GROWTH,
    replaces=Topic.ERROR | Topic.STALL,
    label="GPU out of memory",
)


class GpuOomEvidence(ErrorEvidence, kw_only=True):
    cause: str
    possible_causes: list[str] | None  # if it is unknown
    framework: str | None
    neighbour_pids: list[int] | None  # as the driver has them


def find(case: Case) -> Drafts[GpuOomEvidence]:
    incident = case.timeline.failure
    if not incident or not isinstance(error := incident.cause, JobError):
        return
    # Ranks that run out together do so at different lines, and it is one problem all the same.
    if not (oom := _read(error)) or not all(map(_read, incident.rival_errors)):
        return
    alike = [each for each in incident.errors if each is error or _is_alike(each, error)]
    report, diagnosis = report_error(error, incident, alike), oom.diagnosis
    seen = GpuOomEvidence(
        **msgspec.structs.asdict(report.evidence),
        cause=diagnosis.cause.value,
        possible_causes=[each.value for each in diagnosis.possible] or None,
        framework=oom.refusal.form.framework,
        neighbour_pids=oom.shares.other_pids or None,
    )
    seen.figures, ordinal = _figures(oom), oom.refusal.ordinal
    place = "" if ordinal is None else f" on its GPU {ordinal}"
    if device := oom.card.life and oom.card.life.device:
        seen.device = device.uuid
        place = f" on {describe_device(device)}"
    sentences = [*figures(oom)]
    if len(seen.ranks or ()) > 1:
        sentences.insert(0, f"These figures are of {uncapitalised(who_raised(error))}{place}.")
        place = ""
    summary = f"{report.who} ran out of GPU memory{place}: {headline(oom)}"
    is_bare = oom.refusal.allocated is None and not oom.refusal.requested
    quoted = [f"  {describe_error(error.fault.error)}"] * is_bare
    details = [
        *report.where,
        *quoted,
        " ".join(filter(None, sentences)),
        *report.chain,
        report.aftermath,
    ]
    yield Draft(error.case, True, summary, details, remedy(oom), seen, report.lives, error)


def _read(error: JobError) -> Oom | None:
    fault = error.fault
    if fault.signature.name not in ("gpu_memory", "gpu_error"):
        return None
    # An error that only stands for another has that one's signature.
    texts = (f"{each.type}: {each.message}" for each in (fault.error, fault.context) if each)
    if (refusal := next(filter(None, map(read_refusal, texts)), None)) is None:
        return None
    if refusal.form.is_doubtful != (fault.signature.name == "gpu_error"):
        return None
    card = card_state(error, refusal)
    if refusal.form.is_doubtful and not was_full(card):
        return None
    shares = shares_of(error, refusal, card)
    return Oom(error, refusal, card, shares, diagnose(error, refusal, card, shares))


def _is_alike(other: JobError, error: JobError) -> bool:
    is_the_same = other.fault.identity == error.fault.identity
    return is_the_same or (other.could_be_fatal and other.fault.signature.name == "gpu_memory")


def _figures(oom: Oom) -> dict[str, float]:
    refusal, shares = oom.refusal, oom.shares
    sizes = {
        "requested": refusal.requested,
        "total": shares.total,
        "free": oom.card.free if refusal.free is None else refusal.free,
        "allocated": refusal.allocated,
        "unused": refusal.unused,
        "limit": refusal.limit,
        "outside_torch": shares.outside,
        "others": shares.others,
    }
    return {f"{name}_bytes": round(size) for name, size in sizes.items() if size is not None}
