"""What a `gpu_oom` finding says of each cause, and the remedy for it in each framework."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.events import JobError
from runvitals.analysis.gpu.card import CardState
from runvitals.analysis.gpu.oom_causes import (
    MORE_THAN_ANY_CARD,
    Cause,
    Diagnosis,
    is_loading,
    is_unified,
)
from runvitals.analysis.gpu.oom_shares import Shares
from runvitals.analysis.gpu.oom_texts import Refusal
from runvitals.analysis.wording import name_ranks
from runvitals.core.units import duration, size

_PIDS_SHOWN = 4
_LEAST_TOLD_BYTES = 1 << 30
_VLLM_SHARE = "`gpu_memory_utilization`"
_LESS_WORK = "Use a smaller batch or shorter sequences, with gradient accumulation if it trains."
_PROCESS_LISTS = {"rocm": "amd-smi process", "xpu": "xpu-smi ps"}
_POSSIBLE = {
    Cause.TOO_BIG: "the job's own need",
    Cause.FRAGMENTATION: "the allocator's pool",
    Cause.NEIGHBOUR: "another process",
    Cause.OUTSIDE_TORCH: "a library other than torch",
    Cause.LEAK: "a leak",
}
_VLLM_HEADLINES = {
    "vllm_start": "vLLM wants more of the card than is free",
    "vllm_no_cache": "the model leaves vLLM no room for its KV cache",
    "vllm_long_request": "vLLM's KV cache cannot hold one request of the full length",
}
_TOO_BIG = {
    "torch": f"{_LESS_WORK} Or use mixed precision, activation checkpointing or more GPUs.",
    "jax": f"{_LESS_WORK} Or use `jax.checkpoint`, donate buffers, or shard over more GPUs.",
    "tensorflow": f"{_LESS_WORK} Or use mixed precision or more GPUs.",
    None: f"{_LESS_WORK} CUDA's libraries need room beside a framework's own pool.",
}
_CAPS = {
    "mps": "Raise PYTORCH_MPS_HIGH_WATERMARK_RATIO, or leave it unset.",
    "torch": "Raise or remove the `per_process_memory_fraction` that the job or a library sets.",
    "jax": "Raise XLA_CLIENT_MEM_FRACTION (in older JAX, XLA_PYTHON_CLIENT_MEM_FRACTION) to 0.95.",
    "vllm": f"Raise {_VLLM_SHARE}, or lower `max_model_len`.",
}


class Oom(NamedTuple):
    error: JobError
    refusal: Refusal
    card: CardState
    shares: Shares
    diagnosis: Diagnosis

    @property
    def is_impossible(self) -> bool:
        asked, total = self.refusal.requested, self.shares.total or MORE_THAN_ANY_CARD
        return bool(asked and asked > total) and self.refusal.form.framework != "vllm"

    @property
    def is_of_siblings(self) -> bool:
        return self.shares.siblings > (self.shares.others or 0) / 2


def headline(oom: Oom) -> str:
    refusal, shares = oom.refusal, oom.shares
    match oom.diagnosis.cause:
        case Cause.NEIGHBOUR:
            held = shares.others if refusal.form.name != "vllm_start" else _taken(shares)
            who = "another process" if len(shares.other_pids) == 1 else "other processes"
            if oom.is_of_siblings:
                ranks = [life.process.rank for life in shares.sibling_lives]
                who = "the job's other processes"
                if ranks and None not in ranks:
                    who = f"the job's own {name_ranks([rank or 0 for rank in ranks])}"
            return f"{who} held {size(held)} of the card"
        case Cause.FRAGMENTATION:
            return f"{size(refusal.unused)} was reserved and unused, but in pieces too small"
        case Cause.OUTSIDE_TORCH:
            return f"it held {size(shares.outside)} outside torch's allocator"
        case Cause.CAP:
            return "it met its own cap" + f" of {size(refusal.limit)}" * bool(refusal.limit)
        case Cause.LEAK if growth := oom.card.growth:
            return f"its memory had grown by {size(growth.rise)} in {duration(growth.seconds)}"
        case Cause.TOO_BIG if oom.is_impossible:
            return f"one request of {size(refusal.requested)} is more than the whole card"
        case Cause.TOO_BIG:
            what = "the model does not fit" if is_loading(oom.error) else "its work does not fit"
            return _VLLM_HEADLINES.get(refusal.form.name, what)
    return _VLLM_HEADLINES.get(refusal.form.name, "the evidence does not show why")


def figures(oom: Oom) -> Iterator[str]:
    refusal, shares, card = oom.refusal, oom.shares, oom.card
    if refusal.requested:
        yield f"It asked for {size(refusal.requested)}."
    if refusal.form.kind == "mps":
        yield f"It may have {size(refusal.limit)}." * bool(refusal.limit)
    elif refusal.free is not None and shares.total:
        yield f"Of {size(shares.total)}, {size(refusal.free)} was free."
    elif card.free is not None and card.total:
        yield f"Just before, {size(card.free)} of {size(card.total)} was free"
        yield f"and the job held {size(card.job)}." if card.job else "by the driver's count."
    elif shares.total:
        yield f"The card has {size(shares.total)}."
    if refusal.allocated is not None:
        unused = f", and {size(refusal.unused)} more was reserved" * bool(refusal.unused)
        yield f"Its tensors held {size(refusal.allocated)}{unused}."
    if (shares.outside or 0) >= _LEAST_TOLD_BYTES:
        yield f"It held {size(shares.outside)} outside torch."
    if is_unified(card) and refusal.form.kind != "mps" and not shares.other_pids:
        yield "The card shares the host's RAM, where the page cache counts as used."
    elif (shares.others or 0) >= _LEAST_TOLD_BYTES:
        pids = ", ".join(map(str, shares.other_pids[:_PIDS_SHOWN]))
        pids += ", ..." * (len(shares.other_pids) > _PIDS_SHOWN)
        yield f"Other processes held {size(shares.others)}" + f" (pid {pids})" * bool(pids) + "."
    yield _doubt(oom)


def remedy(oom: Oom) -> str:
    form, cause = oom.refusal.form, oom.diagnosis.cause
    if form.framework == "vllm" and cause is not Cause.CAP:
        return _for_vllm(oom)
    match cause:
        case Cause.NEIGHBOUR if oom.is_of_siblings:
            return (
                "Give each process its own card: call `torch.cuda.set_device(local_rank)` before "
                "any other CUDA call, and load checkpoints with `map_location`."
            )
        case Cause.NEIGHBOUR:
            tool = _PROCESS_LISTS.get(_kind_of_card(oom), "nvidia-smi")
            return f"Use another card, or have that memory freed: `{tool}` lists who holds it."
        case Cause.FRAGMENTATION:
            return _for_fragmentation(oom)
        case Cause.OUTSIDE_TORCH if form.kind == "mps":
            return "Metal keeps a graph for each shape of input, so pad inputs to a few sizes."
        case Cause.OUTSIDE_TORCH:
            return (
                "Look for another user of the GPU in that process. Keep TensorFlow or JAX off it, "
                "or from preallocating; each NCCL process group takes some too."
            )
        case Cause.CAP:
            return _CAPS["mps" if form.kind == "mps" else form.framework or "torch"]
        case Cause.LEAK:
            return "Find what each step keeps on the device. A smaller batch would only delay this."
        case Cause.TOO_BIG if oom.is_impossible:
            return "Check the shapes at that line: the batch, a sequence length, or a broadcast."
        case Cause.TOO_BIG if is_loading(oom.error):
            return "Load it in lower precision or quantised, shard it, or use a larger GPU."
        case Cause.TOO_BIG:
            return _TOO_BIG[form.framework]
    otherwise = _TOO_BIG[form.framework].removeprefix("Use")
    return f"See what else is on the card as it runs. If nothing is, use{otherwise}"


def _kind_of_card(oom: Oom) -> str:
    """The record's kind goes first, since a driver, JAX and vLLM say the same on any card."""
    if oom.card.life:
        return oom.card.life.device.type
    return oom.refusal.form.kind or "cuda"


def _taken(shares: Shares) -> float:
    return (shares.total or 0) - (shares.free or 0)


def _doubt(oom: Oom) -> str:
    diagnosis, shares = oom.diagnosis, oom.shares
    if diagnosis.cause is not Cause.UNKNOWN:
        return ""
    if diagnosis.possible:
        causes = " or ".join(_POSSIBLE[each] for each in diagnosis.possible)
        is_sized = oom.refusal.allocated is not None and Cause.OUTSIDE_TORCH in diagnosis.possible
        unowned = f"Nothing shows who held {size(shares.unattributed)}. " * is_sized
        return f"{unowned}The cause may be {causes}."
    if shares.free is None:
        return "Neither the error nor the record shows who held the card."
    is_bare = oom.refusal.form.name == "driver"
    pinned = " CUDA says the same when it cannot pin memory on the host." * is_bare
    return f"The card had room when it was last read.{pinned}"


def _for_fragmentation(oom: Oom) -> str:
    """The setting that helps, under the variable's older name unless the error gives another.

    Every version of torch heeds that name, and 2.9 ignores the newer one.
    """
    refusal, settings = oom.refusal, oom.error.case.stream.header.torch_allocator or ""
    fewer_sizes = "pad or bucket inputs, so that their sizes repeat."
    if refusal.form.name == "xpu" or not (refusal.has_expandable_segments or refusal.variable):
        return f"Use a newer torch with expandable segments, or {fewer_sizes}"
    setting = "expandable_segments:True"
    if not refusal.has_expandable_segments:
        setting = "max_split_size_mb:128"
    if setting.removesuffix("128") in settings.replace(" ", ""):
        return f"{setting.partition(':')[0]} is set already, so {fewer_sizes}"
    variable = refusal.variable or "PYTORCH_CUDA_ALLOC_CONF"
    return f"Set {variable}={setting}. If the job does so already, {fewer_sizes}"


def _for_vllm(oom: Oom) -> str:
    refusal = oom.refusal
    if refusal.form.name == "vllm_start":
        share = math.floor((refusal.free or 0) / (refusal.total or math.inf) * 100) / 100
        lower = f"{_VLLM_SHARE} to {share:.2f} or less"
        if oom.diagnosis.cause is Cause.TOO_BIG:
            return f"Lower {lower}."
        return "Free the card, or use another." + f" Or lower {lower}." * (share >= 0.1)
    length = f" to {refusal.longest_sequence} or less" * bool(refusal.longest_sequence)
    return (
        f"Lower `max_model_len`{length}, or raise {_VLLM_SHARE} if the card has room. Or use a "
        "quantised model, or a larger `tensor_parallel_size`."
    )
