"""What llama.cpp allocates as it starts, with flash attention and a cache for each slot."""

import math
import re

from runvitals.placement.engine import (
    CACHE,
    IN_HOST_MEMORY,
    WEIGHTS,
    WORKING,
    Engine,
    Footprint,
    Part,
    Workload,
    quantised,
    rounded_up,
)
from runvitals.placement.gguf_cache import Settings
from runvitals.placement.shape import FLOAT32, LayerCache, Shape

_MICRO_BATCH = 512
_CELLS = 256  # a cache holds a multiple of so many tokens
_BLOCK_VALUES = 32  # that are quantised together
_INPUTS = re.compile(r"(token_embd|per_layer_token_embd|position_embd|token_types)\.weight")


def slot_tokens(context: int) -> int:
    return rounded_up(context, _CELLS)


def cache_type(shape: Shape, workload: Workload) -> str | None:
    """llama.cpp refuses to quantise heads that are not whole blocks."""
    settings = gguf_settings(shape)
    usual = settings.most("embedding_length") // (shape.heads or 1)
    widths = (settings.most(f"attention.{part}_length", usual) for part in ("key", "value"))
    return None if any(width % _BLOCK_VALUES for width in widths) else workload.cache_type


def _footprint(shape: Shape, workload: Workload) -> Footprint:
    weights, tied, on_host, notes = list(shape.weights), shape.tied_bytes, 0, []
    if shape.format != "gguf":
        notes.append("llama.cpp needs a GGUF file, which may be smaller than these weights")
    elif workload.device not in IN_HOST_MEMORY:
        # Embeddings never leave the host, so a head that is tied to them is always a copy.
        on_host = sum(each.bytes for name, each in shape.tensors.items() if _INPUTS.fullmatch(name))
        weights[0] -= on_host
        weights[-1] += tied
        tied = 0
    if workload.cache_type and not cache_type(shape, workload):
        notes.append("llama.cpp cannot quantise heads of this width, so the cache stays at 16 bits")
        workload = workload._replace(cache_type=None)
    parts, working = [Part(WEIGHTS, weights)], 0
    if workload.context:
        cache = [_held(quantised(each, shape, workload), workload) for each in shape.cache]
        working, with_logits, inputs = _compute_buffer(shape, workload)
        on_host += inputs * (workload.device not in IN_HOST_MEMORY)
        notes += shape.cache_notes
        logits = [*[0] * (len(weights) - 1), max(0, with_logits - working)]
        parts += [Part(CACHE, cache, shape.kv_heads), Part(WORKING, logits)]
    return Footprint(parts, working, tied, on_host, shape.heads, tuple(notes))


def _held(layer: LayerCache, workload: Workload) -> int:
    window = layer.window or 0
    beyond_window = slot_tokens(window + _MICRO_BATCH) - window
    return layer.size(slot_tokens(workload.context), beyond_window) * workload.batch


def _compute_buffer(shape: Shape, workload: Workload) -> tuple[int, int, int]:
    """The bytes for a layer, for the head, and for the inputs that a GPU's host prepares.

    One buffer serves each stage in turn. A stage is counted in 32-bit values for a token of the
    micro-batch, with factors that were read from the buffers of a CPU build.
    """
    most, cells = gguf_settings(shape).most, slot_tokens(workload.context)
    width = most("embedding_length")
    queries = (shape.heads or 0) * most("attention.key_length") or width
    # The attention mask is made in 32 bits, and kept in 16.
    made = cells * any(each.token_bytes for each in shape.cache)
    kept, stream = made / 2, 4.5 * width

    def stage(tensors: int, values: int) -> float:
        """Only whole tensors can reuse the room in which the mask was made."""
        return kept + made + stream + values * max(0, tensors - made // max(1, values))

    experts = most("expert_used_count")
    expert = most("expert_feed_forward_length") or most("feed_forward_length")
    stages = [
        kept + made + 3 * width + 2 * queries,
        kept + stream + 2.5 * queries,
        stage(3, max(most("feed_forward_length"), experts * expert)),
        stage(1, experts * width),
        kept + made + shape.activations.token_bytes / shape.activations.value_bytes,
    ]
    if inner := most("ssm.inner_size"):
        states = 3 * (workload.batch - 1) * inner * most("ssm.state_size") / _MICRO_BATCH
        stages.append(made + 3 * width + 6 * inner + states)
    embeddings = shape.tensors.get("token_embd.weight")
    words = math.prod(embeddings.shape[:-1]) if embeddings else 0
    logits = (words or shape.activations.logits_bytes // FLOAT32) + 3 * width
    each = min(_MICRO_BATCH, cells * workload.batch) * FLOAT32
    return int(max(stages) * each), logits * each, (made + width) * each


def gguf_settings(shape: Shape) -> Settings:
    return Settings(shape.settings if shape.format == "gguf" else {}, "the model")


LLAMA_CPP = Engine("llama.cpp", _footprint, ("q8", "q4"))
