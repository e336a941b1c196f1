"""A model's shape from safetensors headers and the config.json beside them."""

import os
import re
from itertools import pairwise
from typing import Annotated

import msgspec

from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.core.units import size
from runvitals.placement.shape import HEADER_BYTES, Shape, layer_of, shape_of

_CONFIG_BYTES = 16 << 20
# Older checkpoints hold these, and no loader reads them. GPT-2's masks are 15% of a layer.
_NOT_LOADED = re.compile(
    r"(^|\.)(attn|attention)\.(bias|masked_bias|causal_mask)$|\.(inv_freq|position_ids)$"
)
_WITH_A_HEAD = re.compile("CausalLM|LMHead|ConditionalGeneration|MaskedLM")
_KEYS = re.compile(r"\.(self_attn|attn|attention|mixer)\.k_proj\.q?weight(_packed)?$")
_WITHOUT_A_CACHE = ("linear_attention", "mamba", "conv")
_SYNONYMS = {
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "hidden_size": ("n_embd", "d_model", "dim"),
    "head_dim": ("d_kv", "kv_channels"),
    "dtype": ("torch_dtype",),
}

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=MOST_BYTES)]


class _TensorEntry(msgspec.Struct):
    dtype: str
    shape: list[Offset]
    data_offsets: tuple[Offset, Offset]


class _ModelConfig(msgspec.Struct):
    architectures: list[str] | None = None
    tie_word_embeddings: bool | None = None
    is_encoder_decoder: bool | None = None
    num_hidden_layers: Count | None = None
    num_attention_heads: Count | None = None
    num_key_value_heads: Count | None = None
    hidden_size: Count | None = None
    head_dim: Count | None = None
    multi_query: bool | None = None
    new_decoder_architecture: bool | None = None
    kv_lora_rank: Count | None = None
    qk_rope_head_dim: Offset | None = None
    layer_types: list[str] | None = None
    dtype: str | None = None


def read_safetensors(files: list[str]) -> Shape:
    entries = {name: entry for file in files for name, entry in _read_header(file).items()}
    spans = {name: entry.data_offsets for name, entry in entries.items()}
    tensors = {name: end - at for name, (at, end) in spans.items() if not _NOT_LOADED.search(name)}
    config = _read_config(os.path.join(os.path.dirname(files[0]), "config.json"))
    has_a_head = not config.architectures or any(map(_WITH_A_HEAD.search, config.architectures))
    layers = None if config.is_encoder_decoder else config.num_hidden_layers
    tied = config.tie_word_embeddings if has_a_head else False
    shape = shape_of(tensors, files[0], layers=layers, tied=tied)
    heads = config.num_attention_heads
    is_multi_query = config.multi_query and not config.new_decoder_architecture
    kv_heads = 1 if is_multi_query or config.kv_lora_rank else config.num_key_value_heads or heads
    is_stored_wide = {entry.dtype for entry in entries.values()} <= {"F32", "I64", "BOOL"}
    is_float32 = config.dtype == "float32" if config.dtype else is_stored_wide
    widths = _projected_values(entries, shape.stack or "")
    usual = 0 if widths else _cached_values(config, kv_heads)
    uncached = {n for n, kind in enumerate(config.layer_types or []) if kind in _WITHOUT_A_CACHE}
    values = [0 if n in uncached else widths.get(n, usual) for n in range(len(shape.weights))]
    cache = [count * (4 if is_float32 else 2) for count in values] if any(values) else []
    return shape._replace(cache_per_token=cache, heads=heads, kv_heads=kv_heads)


def _projected_values(entries: dict[str, _TensorEntry], stack: str) -> dict[int, int]:
    """Cached values per token by layer, from the K and V projections, as a config may not say."""
    widths = {}
    for name, entry in entries.items():
        if _KEYS.search(name) and (number := layer_of(name, stack)) is not None:
            if not name.endswith(".weight") or not entry.dtype.startswith(("F", "BF")):
                return {}  # quantised weights are packed into other shapes
            values = entries.get(name.replace("k_proj", "v_proj"), entry)
            widths[number] = sum(entry.shape[:1]) + sum(values.shape[:1])
    return widths


def _cached_values(config: _ModelConfig, kv_heads: int | None) -> int:
    """For one token in one layer; 0 if the config does not say."""
    if config.kv_lora_rank:  # latent attention keeps one compressed vector
        return config.kv_lora_rank + (config.qk_rope_head_dim or 0)
    width = config.head_dim or (config.hidden_size or 0) // (config.num_attention_heads or 1)
    return 2 * (kv_heads or 0) * width


def _read_header(path: str) -> dict[str, _TensorEntry]:
    with open(path, "rb") as file:
        opening, on_disk = file.read(9), os.fstat(file.fileno()).st_size
        length = int.from_bytes(opening[:8], "little")
        if len(opening) < 9:
            raise InputError(f"{path} is truncated: it has {on_disk} bytes")
        if opening[8:] != b"{":
            raise InputError(f"{path} is neither safetensors nor GGUF")
        if length > HEADER_BYTES:
            raise InputError(f"{path} claims a header of {size(length)}; the limit is 100 MB")
        if 8 + length > on_disk:
            raise InputError(f"{path} is truncated within its header")
        header = parse_json(b"{" + file.read(max(0, length - 1)), f"the header of {path}")
    header.pop("__metadata__", None)
    try:
        entries = msgspec.convert(header, dict[str, _TensorEntry])
    except msgspec.ValidationError as error:
        raise InputError(f"{path} has a damaged header ({error})") from None
    spans = sorted(entry.data_offsets for entry in entries.values())
    if any(start > end for start, end in spans):
        raise InputError(f"{path} has a damaged header (a tensor ends before it starts)")
    if any(end > start for (_, end), (start, _) in pairwise(spans)):
        raise InputError(f"{path} has a damaged header (its tensors overlap)")
    whole = 8 + length + max((end for _, end in spans), default=0)
    if on_disk < whole:
        raise InputError(f"{path} is truncated: it has {on_disk} of {whole} bytes")
    return entries


def _read_config(path: str) -> _ModelConfig:
    if not os.path.lexists(path):
        return _ModelConfig()
    settings = parse_json(read_bounded(path, _CONFIG_BYTES), path)
    if isinstance(settings, dict):
        if isinstance(of_text := settings.get("text_config"), dict):  # in a multimodal model
            settings |= {name: value for name, value in of_text.items() if value is not None}
        for name, others in _SYNONYMS.items():
            settings[name] = next(filter(None, map(settings.get, (name, *others))), None)
    try:
        return msgspec.convert(settings, _ModelConfig, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} cannot be used ({error})") from None
