"""What Transformers holds while `generate` reads prompts that fill the context."""

from runvitals.core.errors import InputError
from runvitals.core.units import size
from runvitals.placement.engine import (
    CACHE,
    IN_HOST_MEMORY,
    LOGITS_COPIES,
    WEIGHTS,
    Engine,
    Footprint,
    Part,
    Workload,
    quantised,
)
from runvitals.placement.shape import Shape

_UNFUSED = "working memory is that of plain torch; fused kernels for its recurrent layers need less"
_STAYS_PACKED = {"fp8": "compute capability 8.9", "mxfp4": "Triton and the kernels package"}


def _footprint(shape: Shape, workload: Workload) -> Footprint:
    if shape.format == "gguf":
        raise InputError("Transformers unpacks GGUF as it loads; plan from the model's safetensors")
    weights, notes = _weights(shape, workload)
    # Within one host, Accelerate leaves a tied head with the embeddings.
    tied = 0 if workload.is_one_host else shape.tied_bytes
    context, batch = workload.context, workload.batch
    if not context:
        return Footprint([Part(WEIGHTS, weights)], 0, tied, heads=shape.heads, notes=notes)
    is_plain = not any(each.window or each.state_bytes or each.extra_bytes for each in shape.cache)
    if workload.cache_type and not is_plain:
        raise InputError("Transformers quantises a cache only if all layers have plain attention")
    has_an_encoder = shape.settings.get("is_encoder_decoder")  # which reads its input at once
    step = context if has_an_encoder else min(context, workload.prefill_chunk or context)
    # A sliding window is a view, which keeps all that the last step added until the next step.
    layers = [quantised(each, shape, workload) for each in shape.cache]
    cache = [each.size(context, step - 1) * batch for each in layers]
    if (resting := sum(each.size(context, 0) * batch for each in layers)) < 0.9 * sum(cache):
        notes += (f"the cache is at its peak, after the prompt; it then falls to {size(resting)}",)
    parts = [Part(WEIGHTS, weights), Part(CACHE, cache, shape.kv_heads)]
    working = _working_bytes(shape, workload, step) * batch
    notes += shape.cache_notes + (_UNFUSED,) * bool(shape.activations.scan_bytes)
    return Footprint(parts, working, tied, heads=shape.heads, notes=notes)


def _weights(shape: Shape, workload: Workload) -> tuple[list[int], tuple[str, ...]]:
    if not (packing := shape.packing):
        return shape.weights, ()
    name = packing.method.upper()
    if workload.device in IN_HOST_MEMORY:
        stored = size(sum(shape.weights))
        return packing.unpacked, (
            f"on {workload.device}, Transformers unpacks these {name} weights from {stored}",
        )
    needs, unpacked = _STAYS_PACKED[packing.method], size(sum(packing.unpacked))
    return shape.weights, (f"without {needs}, Transformers unpacks {name} weights to {unpacked}",)


def _working_bytes(shape: Shape, workload: Workload, step: int) -> int:
    """For one sequence, in the last step of its prompt."""
    each, context = shape.activations, workload.context
    scores = each.cpu_pair_bytes if workload.device in IN_HOST_MEMORY else each.pair_bytes
    attends = any(layer.token_bytes for layer in shape.cache)
    has_window = any(layer.window and layer.window <= context for layer in shape.cache)
    is_masked = attends and (has_window or step < context or scores)
    # A mask is made of booleans, and again of numbers. With one, shared heads are repeated.
    masked = context * (step * (scores + 1 + each.value_bytes) + each.key_bytes)
    growing = max(layer.token_bytes for layer in shape.cache) * context  # a copy, to append to
    passing = step * (each.token_bytes + each.scan_bytes) + masked * bool(is_masked)
    return passing + growing + LOGITS_COPIES * each.logits_bytes


TRANSFORMERS = Engine("Transformers", _footprint, ("fp8", "q8", "q4"))
