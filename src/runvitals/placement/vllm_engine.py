"""What vLLM needs to serve a batch of sequences at once, as its source has it."""

from collections import Counter

from runvitals.placement.engine import (
    CACHE,
    LOGITS_COPIES,
    WEIGHTS,
    Engine,
    Footprint,
    Part,
    Workload,
    quantised,
    rounded_up,
)
from runvitals.placement.shape import LayerCache, Shape

_BLOCK_TOKENS = 16
# The default on large GPUs. It profiles a step of this size at start, whatever it serves.
_STEP_TOKENS = 8192
_STEPS_IN_FLIGHT = 2
_STATES_KEPT = 2  # with prefix caching, which is on by default


def _footprint(shape: Shape, workload: Workload) -> Footprint:
    parts, working = [Part(WEIGHTS, shape.weights)], 0
    if workload.context:
        layers = [quantised(each, shape, workload) for each in shape.cache]
        parts.append(Part(CACHE, _paged(layers, workload), shape.kv_heads))
        logits = workload.batch * LOGITS_COPIES * shape.activations.logits_bytes
        working = max(_STEP_TOKENS * shape.activations.token_bytes, logits)
    notes = shape.cache_notes * bool(workload.context)
    if workload.context and not working:
        notes += ("its working memory is unknown, and is not counted",)
    return Footprint(parts, working, shape.tied_bytes, heads=shape.heads, notes=notes)


def _paged(layers: list[LayerCache], workload: Workload) -> list[int]:
    # Pages are of one size, so a block of attention grows until it is as large as a state.
    widest = max(each.token_bytes for each in layers)
    state = max(each.state_bytes for each in layers)
    block = rounded_up(max(1, -(-state // widest) if widest else 1), _BLOCK_TOKENS)
    context = rounded_up(workload.context, block)
    # The tokens in flight are shared by the whole batch.
    beyond_window = block - (-_STEP_TOKENS * _STEPS_IN_FLIGHT // workload.batch)
    kinds = Counter(_kind(each) for each in layers if each.size(1))
    # Each kind of layer is padded to whole groups.
    fewest, most = min(kinds.values(), default=1), max(kinds.values(), default=1)
    group = most if most < 1.5 * fewest else fewest
    sizes = []
    for each in layers:
        states = _STATES_KEPT * max(each.state_bytes, block * widest) * bool(each.state_bytes)
        held = each._replace(state_bytes=states).size(context, beyond_window) * workload.batch
        count = kinds[_kind(each)] or 1
        sizes.append(-(-held * rounded_up(count, group) // count))
    return sizes


def _kind(layer: LayerCache) -> tuple[int | None, bool]:
    return layer.window, bool(layer.token_bytes)


VLLM = Engine("vLLM", _footprint, ("fp8",), takes_one_share=True)
