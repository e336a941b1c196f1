"""Sorts a model's tensors into layers, by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from runvitals.core.errors import InputError
from runvitals.placement.shape import MOST_LAYERS, Shape

_NAME_CHARACTERS = 1000

_LAYER = re.compile(r"((?:[^.]+\.)*?[^.]+)\.([0-9]{1,9})\..+", re.DOTALL)
_HEAD = re.compile(r"(^|\.)(lm_head|embed_out|output|head|output_layer)\.weight$")
_AFTER_THE_LAYERS = re.compile(
    r"(^|\.)(lm_head|embed_out|output|head|output_layer|score|classifier|pooler|cls|norm|ln_f|"
    r"norm_f|output_norm|final_layer_?norm|final_norm)\."
)
_NOT_TEXT = re.compile(r"vis(ion|ual)|audio|image|projector")
_EMBEDDING = re.compile(r"(?!.*(pos|per_layer|type|patch|vis|audio)).*(embed|embd|wte|shared)")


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
    are_early = set(early).issuperset
    first = [name for name in others if are_early(modules_of([name], stack))]
    last = [name for name in others if not are_early(modules_of([name], stack))]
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
