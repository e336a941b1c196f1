"""The sizes and names of a model's parts, which is all that the planner needs to know."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from runvitals.core.errors import InputError

MOST_LAYERS = 10_000
HEADER_BYTES = 100_000_000  # the limit of safetensors itself

_LAYER = re.compile(r"((?:[^.]+\.)*?[^.]+)\.([0-9]{1,9})\..+")
_HEAD = re.compile(r"(^|\.)(lm_head|embed_out|output|head|output_layer)\.weight$")
_AFTER_THE_LAYERS = re.compile(
    r"(^|\.)(lm_head|embed_out|output|head|output_layer|score|classifier|pooler|cls|norm|ln_f|"
    r"norm_f|output_norm|final_layer_?norm|final_norm)\."
)
_NOT_TEXT = re.compile(r"vis(ion|ual)|audio|image|projector")
_EMBEDDING = re.compile(r"(?!.*(pos|per_layer|type|patch|vis|audio)).*(embed|embd|wte|shared)")


class Tensor(NamedTuple):
    name: str
    bytes: int


class Shape(NamedTuple):
    weights: list[int]  # by layer; the first has the embeddings and the last the head
    cache_per_token: list[int]  # by layer; empty if unknown
    tied_bytes: int = 0  # the size of the embeddings, if they also serve as the head
    heads: int | None = None
    kv_heads: int | None = None
    stack: str | None = None  # the module that lists the layers, such as `model.layers`
    first_modules: tuple[str, ...] = ()
    last_modules: tuple[str, ...] = ()

    def sizes(self, tokens: int) -> list[int]:
        cache = self.cache_per_token or [0] * len(self.weights)
        return [held + each * tokens for held, each in zip(self.weights, cache, strict=True)]


def equal_layers(total_bytes: int, layers: int) -> Shape:
    if not 1 <= layers <= MOST_LAYERS:
        raise InputError(f"a model has from 1 to {MOST_LAYERS} layers, not {layers}")
    if total_bytes < layers:
        raise InputError(f"{total_bytes} bytes is too little for {layers} layers")
    each, rest = divmod(total_bytes, layers)
    return Shape([each + rest, *[each] * (layers - 1)], [])


def shape_of(tensors: list[Tensor], what: str, *, layers: int | None, tied: bool | None) -> Shape:
    """The layers are the largest numbered list of modules that is not for images or audio.

    `layers` and `tied` come from the model's config. If `tied` is None, a model without a head is
    assumed to use its embeddings as one.
    """
    stack = _choose_stack(tensors, what)
    weights: Counter[int] = Counter()
    others = []
    for tensor in tensors:
        if (number := layer_of(tensor.name, stack)) is None:
            others.append(tensor)
        else:
            weights[number] += tensor.bytes
    # A module is placed as a whole, so an encoder's final norm stays with the rest of it.
    early = modules_of([each.name for each in others if not _comes_last(each.name)], stack)
    first = [each for each in others if modules_of([each.name], stack)[0] in early]
    last = [each for each in others if modules_of([each.name], stack)[0] not in early]
    # A checkpoint may hold extra layers for speculative decoding, which are not loaded.
    count = layers or max(weights) + 1
    if count > MOST_LAYERS:
        raise InputError(f"{what} has {count} layers, and the limit is {MOST_LAYERS}")
    if lacking := [number for number in range(count) if number not in weights]:
        raise InputError(f"{what} has no weights for layer {lacking[0]} of {count}")

    heads = [tensor for tensor in last if _HEAD.search(tensor.name)]
    embeddings = (tensor.bytes for tensor in first if _EMBEDDING.match(tensor.name))
    is_tied = tied if heads else tied is not False
    tied_bytes = max(embeddings, default=0) if is_tied else 0
    if tied_bytes:  # a copy in the file is loaded once all the same
        last = [tensor for tensor in last if tensor not in heads]
    sizes = [weights[number] for number in range(count)]
    sizes[0] += sum(tensor.bytes for tensor in first)
    sizes[-1] += sum(tensor.bytes for tensor in last)
    tied_head = modules_of([each.name for each in heads], stack) or ("lm_head",)
    first_modules = (*early, *(tied_head if tied_bytes else ()))
    last_modules = modules_of([each.name for each in last], stack)
    return Shape(sizes, [], tied_bytes, None, None, stack, first_modules, last_modules)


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


def _choose_stack(tensors: list[Tensor], what: str) -> str:
    stacks: Counter[str] = Counter()
    for tensor in tensors:
        if found := _LAYER.fullmatch(tensor.name):
            stacks[found[1]] += tensor.bytes
    if not stacks:
        raise InputError(f"{what} has no numbered layers; give --size and --layers instead")
    return max(stacks, key=lambda name: (not _NOT_TEXT.search(name), stacks[name]))


def _comes_last(name: str) -> bool:
    is_early = _NOT_TEXT.search(name) or re.search(r"embeddings\.|\.[0-9]+\.", name)
    return bool(_AFTER_THE_LAYERS.search(name)) and not is_early
