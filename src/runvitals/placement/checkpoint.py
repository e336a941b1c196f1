"""A Transformers model's shape from its tensors and config, wherever those were read."""

import re
from collections.abc import Mapping
from typing import Any

from runvitals.placement.config import ModelConfig, config_of
from runvitals.placement.shape import LayerCache, Shape, Tensor, layer_of, shape_of

# Older checkpoints hold these, and no loader reads them. GPT-2's masks are 15% of a layer.
_NOT_LOADED = re.compile(
    r"(^|\.)(attn|attention)\.(bias|masked_bias|causal_mask)$|\.(inv_freq|position_ids)$"
)
_WITH_A_HEAD = re.compile("CausalLM|LMHead|ConditionalGeneration|MaskedLM")
_KEYS = re.compile(r"\.(self_attn|attn|attention|mixer)\.k_proj\.q?weight(_packed)?$")
_WITHOUT_A_CACHE = ("linear_attention", "mamba", "conv")


def checkpoint_shape(entries: Mapping[str, Tensor], settings: Any, what: str) -> Shape:
    """`settings` is the parsed config.json, or empty. Errors call the model `what`."""
    tensors = {name: each.bytes for name, each in entries.items() if not _NOT_LOADED.search(name)}
    config = config_of(settings, what)
    has_a_head = not config.architectures or any(map(_WITH_A_HEAD.search, config.architectures))
    layers = None if config.is_encoder_decoder else config.num_hidden_layers
    tied = config.tie_word_embeddings if has_a_head else False
    shape = shape_of(tensors, what, layers=layers, tied=tied)
    heads = config.num_attention_heads
    is_multi_query = config.multi_query and not config.new_decoder_architecture
    kv_heads = 1 if is_multi_query or config.kv_lora_rank else config.num_key_value_heads or heads
    is_stored_wide = {entry.dtype for entry in entries.values()} <= {"F32", "I64", "BOOL"}
    is_float32 = config.dtype == "float32" if config.dtype else is_stored_wide
    widths = _projected_values(entries, shape.stack or "")
    usual = 0 if widths else _cached_values(config, kv_heads)
    uncached = {n for n, kind in enumerate(config.layer_types or []) if kind in _WITHOUT_A_CACHE}
    values = [0 if n in uncached else widths.get(n, usual) for n in range(len(shape.weights))]
    cache = (
        [LayerCache(count * (4 if is_float32 else 2)) for count in values] if any(values) else []
    )
    return shape._replace(
        cache=cache,
        heads=heads,
        kv_heads=kv_heads,
        format="safetensors",
        settings=settings,
        tensors=entries,
    )


def _projected_values(entries: Mapping[str, Tensor], stack: str) -> dict[int, int]:
    """Cached values per token by layer, from the K and V projections, as a config may not say."""
    widths = {}
    for name, entry in entries.items():
        if _KEYS.search(name) and (number := layer_of(name, stack)) is not None:
            if not name.endswith(".weight") or not entry.dtype.startswith(("F", "BF")):
                return {}  # quantised weights are packed into other shapes
            values = entries.get(name.replace("k_proj", "v_proj"), entry)
            widths[number] = sum(entry.shape[:1]) + sum(values.shape[:1])
    return widths


def _cached_values(config: ModelConfig, kv_heads: int | None) -> int:
    """For one token in one layer; 0 if the config does not say."""
    if config.kv_lora_rank:  # latent attention keeps one compressed vector
        return config.kv_lora_rank + (config.qk_rope_head_dim or 0)
    width = config.head_dim or (config.hidden_size or 0) // (config.num_attention_heads or 1)
    return 2 * (kv_heads or 0) * width
