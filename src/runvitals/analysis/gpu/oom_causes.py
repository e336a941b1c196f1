"""Why a request for GPU memory was refused. See docs/reference/devices.md for the reasoning."""

from enum import Enum
from typing import NamedTuple

from runvitals.analysis.events import JobError
from runvitals.analysis.gpu.card import CardState
from runvitals.analysis.gpu.oom_shares import ROUNDING_BYTES, Shares
from runvitals.analysis.gpu.oom_texts import Refusal

_MIB, _GIB = 1 << 20, 1 << 30
_SLACK = 256 * _MIB  # a driver may refuse a request with this much more free
_UNSIZED_REQUEST = 512 * _MIB  # about what a context or a library's workspace takes
_MOST_UNSIZED_REQUEST = 2 * _GIB
MORE_THAN_ANY_CARD = 512 * _GIB
_JAXS_SHARE, _VLLMS_SPARE_SHARE = 0.7, 0.2
_LOADING = {"from_pretrained", "load_state_dict", "load_checkpoint", "load_weights", "_apply"}
_LOADING |= {"load_model", "load_checkpoint_and_dispatch", "load_file", "restore_location"}


class Cause(str, Enum):
    TOO_BIG = "too_big"
    FRAGMENTATION = "fragmentation"
    NEIGHBOUR = "neighbour"
    OUTSIDE_TORCH = "outside_torch"
    CAP = "cap"
    LEAK = "leak"
    UNKNOWN = "unknown"


# The least that counts, in bytes and as a share of the card. Less is any job's overhead.
_NOTABLE = {
    Cause.NEIGHBOUR: (_GIB, 0.04),
    Cause.OUTSIDE_TORCH: (2 * _GIB, 0.08),
    Cause.FRAGMENTATION: (256 * _MIB, 0.05),
    Cause.LEAK: (0, 0.1),
}


class Diagnosis(NamedTuple):
    cause: Cause
    possible: tuple[Cause, ...] = ()  # if it is unknown


def is_loading(error: JobError) -> bool:
    return any(frame.function in _LOADING for frame in error.fault.error.frames)


def was_full(card: CardState) -> bool:
    return card.free is not None and card.free < _UNSIZED_REQUEST + _SLACK


def is_unified(card: CardState) -> bool:
    return bool(card.life and card.life.device.unified)


def diagnose(error: JobError, refusal: Refusal, card: CardState, shares: Shares) -> Diagnosis:
    diagnosis = _by_the_shares(error, refusal, card, shares)
    # With unified memory, the page cache and the job's own use of RAM also lower what is free.
    if diagnosis.cause is Cause.NEIGHBOUR and is_unified(card) and not shares.other_pids:
        return Diagnosis(Cause.UNKNOWN, (Cause.NEIGHBOUR, Cause.TOO_BIG))
    return diagnosis


def _by_the_shares(error: JobError, refusal: Refusal, card: CardState, shares: Shares) -> Diagnosis:
    asked, total, free = refusal.requested, shares.total, shares.free
    if asked and asked > (total or MORE_THAN_ANY_CARD) and not _is_capped(refusal, shares):
        return Diagnosis(Cause.TOO_BIG)
    if refusal.form.framework == "vllm":
        return _of_vllm(refusal, card, shares)
    if not total or free is None:
        return Diagnosis(Cause.UNKNOWN)
    if _is_capped(refusal, shares) or _is_at_jaxs_share(refusal, card):
        return Diagnosis(Cause.LEAK if _leaked(error, refusal, card, shares) else Cause.CAP)
    lacking = (asked or _UNSIZED_REQUEST) - free
    # There was room, by the time that the card was read.
    if lacking < -_SLACK and (asked or refusal.allocated is None):
        is_crowded = (shares.others or 0) > total / 2
        if is_crowded and not asked and free > _MOST_UNSIZED_REQUEST:
            return Diagnosis(Cause.UNKNOWN, (Cause.NEIGHBOUR, Cause.TOO_BIG))
        leaked = refusal.free is None and _leaked(error, refusal, card, shares)
        return Diagnosis(Cause.NEIGHBOUR if is_crowded else Cause.LEAK if leaked else Cause.UNKNOWN)
    has_its_share = refusal.form.framework == "jax" and (card.job or 0) > total * _JAXS_SHARE
    # Metal's own working memory is outside too, and rises with the size of the work.
    is_metals_work = refusal.form.kind == "mps" and (shares.outside or 0) < (refusal.allocated or 0)
    held = {
        Cause.NEIGHBOUR: None if has_its_share else shares.others,
        Cause.OUTSIDE_TORCH: None if is_metals_work else shares.outside,
        Cause.FRAGMENTATION: refusal.unused,
        Cause.LEAK: _leaked(error, refusal, card, shares),
    }
    enough = {
        cause: size
        for cause, size in held.items()
        if size and size >= lacking and _is_notable(cause, size, total)
    }
    if doubt := _doubt(refusal, card, shares, max([lacking, *enough.values()])):
        return Diagnosis(Cause.UNKNOWN, doubt)
    cause = max(enough, key=enough.__getitem__, default=Cause.TOO_BIG)
    is_generating = any(frame.function == "generate" for frame in error.fault.error.frames)
    if cause is Cause.LEAK and is_generating and not _has_steps(error):
        return Diagnosis(Cause.UNKNOWN, (Cause.LEAK, Cause.TOO_BIG))  # its cache grows by design
    return Diagnosis(cause)


def _is_notable(cause: Cause, size: float, total: float) -> bool:
    least, share = _NOTABLE[cause]
    return size >= max(least, total * share)


def _is_capped(refusal: Refusal, shares: Shares) -> bool:
    limit, asked = refusal.limit, refusal.requested
    if not (limit and asked and shares.total) or limit > shares.total * 0.99:
        return False
    counted = refusal.own if refusal.form.kind == "mps" else refusal.allocated
    held = (counted or 0) + (refusal.unused or 0)
    return (shares.free or 0) >= asked and held + asked > limit - ROUNDING_BYTES


def _is_at_jaxs_share(refusal: Refusal, card: CardState) -> bool:
    """Whether JAX met its own cap. It takes 75% of a card, even if the rest is free."""
    asked = refusal.requested
    if refusal.form.framework != "jax" or not (asked and card.total and card.free and card.job):
        return False
    return card.free > asked + _SLACK and card.job + asked > card.total * _JAXS_SHARE


def _of_vllm(refusal: Refusal, card: CardState, shares: Shares) -> Diagnosis:
    """vLLM wants a share of the whole card, and checks that before and after loading a model."""
    total = shares.total or 0
    if refusal.form.name == "vllm_start":
        taken = total - (shares.free or 0)
        is_taken = _is_notable(Cause.NEIGHBOUR, taken, total)
        if is_taken and card.job and card.job > taken / 2:
            return Diagnosis(Cause.UNKNOWN, (Cause.NEIGHBOUR, Cause.OUTSIDE_TORCH))
        return Diagnosis(Cause.NEIGHBOUR if is_taken else Cause.TOO_BIG)
    if (shares.others or 0) > total * _VLLMS_SPARE_SHARE > 0:
        return Diagnosis(Cause.UNKNOWN, (Cause.NEIGHBOUR, Cause.TOO_BIG))
    spare = max(total * _VLLMS_SPARE_SHARE, refusal.requested or total / 2)
    return Diagnosis(Cause.CAP if card.job and (card.free or 0) > spare else Cause.TOO_BIG)


def _leaked(error: JobError, refusal: Refusal, card: CardState, shares: Shares) -> float:
    """What had grown steadily. A model that is being loaded does so too, but makes no steps."""
    is_pooled = refusal.form.framework not in ("torch", None)  # their pools hide what is in use
    if not card.growth or is_pooled or (is_loading(error) and not _has_steps(error)):
        return 0
    if card.growth_is_of_tensors:
        return card.growth.rise
    return max(0, card.growth.rise - (refusal.unused or 0) - (shares.outside or 0))


def _has_steps(error: JobError) -> bool:
    return error.case.history.last_step_t is not None


def _doubt(refusal: Refusal, card: CardState, shares: Shares, least: float) -> tuple[Cause, ...]:
    """The possible causes, if memory of no known owner outweighs every known cause."""
    size, total = shares.unattributed or 0, shares.total or 0
    if size < least or not _is_notable(Cause.OUTSIDE_TORCH, size, total):
        return ()
    if refusal.allocated is None:
        return (Cause.TOO_BIG, Cause.NEIGHBOUR) if card.job is None else ()
    in_its_pool = (Cause.FRAGMENTATION,) * (refusal.unused is None)
    return Cause.NEIGHBOUR, Cause.OUTSIDE_TORCH, *in_its_pool
