"""The memory of one place, for each way to train: whole or sharded, checkpointed or not."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec


class Recipe(NamedTuple):
    batch: int  # on each place
    context: int
    precision: str  # mixed, bf16 or fp32
    lora_rank: int  # 0 to train every weight


class Unit(NamedTuple):
    """The bytes of a module's parameters."""

    weights: int
    trained: int


class Moment(NamedTuple):
    activations: int  # with all else that is temporary, such as the logits
    gradients: int


class Trace(NamedTuple):
    whole: Unit
    layers: list[Unit]
    moments: list[Moment]
    attention: str  # Transformers' name for it, such as `sdpa`


Tracer = Callable[[Recipe, bool], Trace]  # of a step, with or without checkpointing


class Way(msgspec.Struct, kw_only=True):
    """Bytes on each place. Each part is at its largest, so the peak may be less than their sum."""

    places: int  # over which it is sharded; 1 if it is whole
    checkpointing: bool
    fits: bool = False
    weights_bytes: int
    gradients_bytes: int
    optimizer_bytes: int
    activations_bytes: int
    gathered_bytes: int
    peak_bytes: int


def way_of(trace: Tracer, recipe: Recipe, checkpointing: bool, places: int) -> Way:
    # FSDP's mixed precision gathers the weights in bfloat16, and needs no autocast.
    is_cast = places > 1 and recipe.precision == "mixed"
    stored = trace(recipe, checkpointing).whole
    step = trace(recipe._replace(precision="bf16") if is_cast else recipe, checkpointing)
    widening = stored.trained // step.whole.trained
    weights, gradients = -(-stored.weights // places), -(-stored.trained // places)
    optimizer = 2 * gradients  # AdamW's two moments
    passing = max(held + made * widening // places for held, made in step.moments)
    gathered = 0
    if places > 1:
        # What is in no layer, such as the embeddings, stays gathered for the whole step.
        rest = Unit(
            *(total - sum(each) for total, *each in zip(step.whole, *step.layers, strict=True))
        )
        layer = max(step.layers, default=Unit(0, 0))
        # A layer in use, the next one and its buffer, and the gradients that are being reduced.
        gathered = rest.weights + rest.trained + 3 * layer.weights + widening * layer.trained
        passing = max(passing, gradients + widening * rest.trained)
    return Way(
        places=places,
        checkpointing=checkpointing,
        weights_bytes=weights,
        gradients_bytes=gradients,
        optimizer_bytes=optimizer,
        activations_bytes=max(moment.activations for moment in step.moments),
        gathered_bytes=gathered,
        peak_bytes=weights + optimizer + gathered + max(passing, gradients),
    )
