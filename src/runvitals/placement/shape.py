"""The sizes and names of a model's parts, which is all that the planner needs to know."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from runvitals.core.errors import InputError
from runvitals.placement.hub_names import HubName

MOST_LAYERS = 10_000
FLOAT32 = 4  # the bytes of logits and of recurrent state, whatever the model's type
HEADER_BYTES = 100_000_000  # the limit of safetensors itself


class Tensor(NamedTuple):
    dtype: str  # as safetensors spells it, such as `BF16`
    shape: Sequence[int]
    bytes: int


class LayerCache(NamedTuple):
    """What a layer keeps for one sequence, unquantised. The engine decides how many tokens."""

    token_bytes: int = 0
    window: int | None = None  # the most tokens that it attends to
    state_bytes: int = 0  # however long the sequence is
    extra_bytes: float = 0  # for each token, whatever the window, and never quantised: an index

    def size(self, tokens: int, beyond_window: int | None = None) -> int:
        """A window is ignored unless the engine says how many tokens it keeps beyond it."""
        is_limited = self.window and beyond_window is not None
        kept = min(tokens, (self.window or 0) + (beyond_window or 0)) if is_limited else tokens
        held = self.token_bytes * kept + int(self.extra_bytes * tokens) + self.state_bytes
        return held if tokens else 0


class Activations(NamedTuple):
    """The bytes that a pass holds beside the cache, at its peak."""

    value_bytes: int = 2  # of the type that it computes in
    token_bytes: int = 0  # for each token of the pass
    key_bytes: int = 0  # for each token of the context, if shared heads must be repeated
    pair_bytes: int = 0  # for each pair of those, if attention is not fused
    cpu_pair_bytes: int = 0
    scan_bytes: int = 0  # for each token of the pass, if recurrence is not fused
    logits_bytes: int = 0  # for each sequence


class PackedWeights(NamedTuple):
    """Quantised weights that an engine may unpack as it loads them."""

    method: str
    unpacked: list[int]  # by layer


class Shape(NamedTuple):
    weights: list[int]  # by layer; the first has the embeddings and the last the head
    cache: list[LayerCache]  # by layer; empty if unknown
    tied_bytes: int = 0  # the size of the embeddings, if they also serve as the head
    heads: int | None = None
    kv_heads: int | None = None
    stack: str | None = None  # the module that lists the layers, such as `model.layers`
    first_modules: tuple[str, ...] = ()
    last_modules: tuple[str, ...] = ()
    format: str | None = None  # `safetensors` or `gguf`; None if its size was typed
    settings: Mapping[str, Any] = {}  # config.json as it is written, or GGUF's settings
    tensors: Mapping[str, Tensor] = {}
    activations: Activations = Activations()
    packing: PackedWeights | None = None
    longest_context: int = 0  # that it was made for; 0 if unknown
    cache_notes: tuple[str, ...] = ()  # as `notes`, but only of concern if there is a cache
    notes: tuple[str, ...] = ()  # what had to be assumed, for whoever reads the plan
    file: str | None = None  # the first with weights, or else the config
    hub: HubName | None = None  # where that is, unless on disk


def equal_layers(total_bytes: int, layers: int) -> Shape:
    if not 1 <= layers <= MOST_LAYERS:
        raise InputError(f"a model has from 1 to {MOST_LAYERS} layers, not {layers}")
    if total_bytes < layers:
        raise InputError(f"{total_bytes} bytes is too little for {layers} layers")
    each, rest = divmod(total_bytes, layers)
    return Shape([each + rest, *[each] * (layers - 1)], [])
