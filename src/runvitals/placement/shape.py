"""The sizes and names of a model's parts, which is all that the planner needs to know."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from runvitals.core.errors import InputError
from runvitals.placement.hub_names import HubName

MOST_LAYERS = 10_000
HEADER_BYTES = 100_000_000  # the limit of safetensors itself
_NAME_CHARACTERS = 1000

_LAYER = re.compile(r"((?:[^.]+\.)*?[^.]+)\.([0-9]{1,9})\..+", re.DOTALL)
_HEAD = re.compile(r"(^|\.)(lm_head|embed_out|output|head|output_layer)\.weight$")
_AFTER_THE_LAYERS = re.compile(
    r"(^|\.)(lm_head|embed_out|output|head|output_layer|score|classifier|pooler|cls|norm|ln_f|"
    r"norm_f|output_norm|final_layer_?norm|final_norm)\."
)
_NOT_TEXT = re.compile(r"vis(ion|ual)|audio|image|projector")
_EMBEDDING = re.compile(r"(?!.*(pos|per_layer|type|patch|vis|audio)).*(embed|embd|wte|shared)")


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


class Packing(NamedTuple):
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
    packing: Packing | None = None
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


def shape_of(tensors: dict[str, int], what: str, *, layers: int | None, tied: bool | None) -> Shape:
    """The layers are the largest numbered list of modules that is not for images or audio.

    `tensors` has their bytes by name. `layers` and `tied` come from the model's config. If `tied`
    is None, a model without a head is assumed to use its embeddings as one.
    """
    stacks: dict[str, Counter[int]] = defaultdict(Counter)  # each list's bytes, by layer
    for name, held in tensors.items():
        if len(name) > _NAME_CHARACTERS:
            raise InputError(
                f"{what} has a tensor whose name is over {_NAME_CHARACTERS} characters"
            )
        if found := _LAYER.fullmatch(name):
            stacks[found[1]][int(found[2])] += held
    if not stacks:
        raise InputError(f"{what} has no numbered layers; give --size and --layers instead")
    stack = max(stacks, key=lambda name: (not _NOT_TEXT.search(name), stacks[name].total()))
    weights, others = stacks[stack], [name for name in tensors if layer_of(name, stack) is None]
    # A module is placed as a whole, so an encoder's final norm stays with the rest of it.
    early = modules_of([name for name in others if not _comes_last(name)], stack)
    is_early, first, last = set(early).issuperset, [], []
    for name in others:
        (first if is_early(modules_of([name], stack)) else last).append(name)
    # A checkpoint may hold extra layers for speculative decoding, which are not loaded.
    count = layers or max(weights) + 1
    if count > MOST_LAYERS:
        raise InputError(f"{what} has {count} layers, and the limit is {MOST_LAYERS}")
    if lacking := [number for number in range(count) if number not in weights]:
        raise InputError(f"{what} has no weights for layer {lacking[0]} of {count}")

    heads = [name for name in last if _HEAD.search(name)]
    embeddings = (tensors[name] for name in first if _EMBEDDING.match(name))
    is_tied = tied if heads else tied is not False
    if tied_bytes := max(embeddings, default=0) if is_tied else 0:
        last = [name for name in last if not _HEAD.search(name)]  # a stored copy is not loaded
        early += modules_of(heads, stack) or ("lm_head",)
    sizes = [weights[number] for number in range(count)]
    sizes[0] += sum(tensors[name] for name in first)
    sizes[-1] += sum(tensors[name] for name in last)
    return Shape(sizes, [], tied_bytes, None, None, stack, early, modules_of(last, stack))


def layer_of(name: str, stack: str) -> int | None:
    found = _LAYER.fullmatch(name)
    return int(found[2]) if found and found[1] == stack else None


def modules_of(names: Iterable[str], stack: str) -> tuple[str, ...]:
    """For each tensor, the outermost module that holds none of the layers."""
    path, modules = stack.split("."), []
    for name in names:
        parts = name.split(".")
        shared = next((n for n, (a, b) in enumerate(zip(parts, path, strict=False)) if a != b), 0)
        modules.append(".".join(parts[: shared + 1]))
    return tuple(dict.fromkeys(modules))


def _comes_last(name: str) -> bool:
    is_early = _NOT_TEXT.search(name) or re.search(r"embeddings\.|\.[0-9]+\.", name)
    return bool(_AFTER_THE_LAYERS.search(name)) and not is_early
