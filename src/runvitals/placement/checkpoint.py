"""A Transformers model's shape from its tensors and config, wherever those were read."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from runvitals.placement.activations import activations_of
from runvitals.placement.cache import layer_caches
from runvitals.placement.config import ModelConfig, config_of
from runvitals.placement.layering import layer_of, shape_of
from runvitals.placement.shape import LayerCache, PackedWeights, Shape, Tensor

# Older checkpoints hold masks and positions that no loader reads: GPT-2's are 15% of a layer.
# Multi-token prediction is loaded only for speculative decoding.
_NOT_LOADED = re.compile(
    r"(^|\.)(attn|attention)\.(bias|masked_bias|causal_mask)$|\.(inv_freq|position_ids)$"
    r"|(^|\.)mtp(_layers)?\."
)
_WITH_A_HEAD = re.compile("CausalLM|LMHead|ConditionalGeneration|MaskedLM")
_KEYS = re.compile(r"\.(self_attn|attn|attention|mixer)\.k_proj\.q?weight(_packed)?$")
_LATENT = re.compile(r"\.kv_a_proj_with_mqa\.weight$")
_UNNAMED = "its config names no family"
_ASSUMED = "every layer counts as full, fused attention; the cache is most likely smaller"
_SCALES = re.compile(r"_scales$|_scale_inv$")
_GROWTH = {"F8_E4M3": 2, "F8_E5M2": 2, "U8": 4, "I8": 4}  # to bf16; a byte holds two FP4 values


def checkpoint_shape(entries: Mapping[str, Tensor], settings: Any, what: str) -> Shape:
    """`settings` is the parsed config.json, or empty. Errors call the model `what`."""
    loaded = {name: each for name, each in entries.items() if not _NOT_LOADED.search(name)}
    config = config_of(settings, what)
    has_a_head = not config.architectures or any(map(_WITH_A_HEAD.search, config.architectures))
    layers = None if config.is_encoder_decoder else config.num_hidden_layers
    tied = config.tie_word_embeddings if has_a_head else False
    divided = partial(shape_of, what=what, layers=layers, tied=tied)
    shape = divided({name: each.bytes for name, each in loaded.items()})

    method, packing = config.quantization_config and config.quantization_config.quant_method, None
    if method == "fp8" or method == "mxfp4":
        grown = {name: each.bytes * _GROWTH.get(each.dtype, 1) for name, each in loaded.items()}
        unpacked = divided({name: held for name, held in grown.items() if not _SCALES.search(name)})
        packing = PackedWeights(method, unpacked.weights)
    is_stored_wide = {entry.dtype for entry in entries.values()} <= {"F32", "I64", "BOOL"}
    value_bytes = 4 if (config.dtype == "float32" if config.dtype else is_stored_wide) else 2
    unknown = (
        f"the family {config.model_type!r:.60} is not known" if config.model_type else _UNNAMED
    )
    projected = _projected_values(loaded, shape.stack or "", bool(config.kv_lora_rank))
    return shape._replace(
        cache=_cache(config, shape, projected, value_bytes),
        heads=config.num_attention_heads,
        kv_heads=config.kv_heads,
        longest_context=config.max_position_embeddings,
        format="safetensors",
        settings=settings,
        tensors=entries,
        activations=activations_of(config, value_bytes),
        packing=packing,
        cache_notes=() if config.family else (f"{unknown}, so {_ASSUMED}",),
    )


def _cache(
    config: ModelConfig, shape: Shape, projected: dict[int, int], value_bytes: int
) -> list[LayerCache]:
    layers = len(shape.weights)
    if config.is_encoder_decoder and "decoder" not in (shape.stack or ""):
        # The encoder is the larger stack, so the whole decoder is placed with the first layer.
        count = config.decoder_layers or layers
        [each] = layer_caches(config, 1, projected, value_bytes)
        whole = each.token_bytes * count, None, each.state_bytes * count, each.extra_bytes * count
        cache = [LayerCache(*whole), *[LayerCache()] * (layers - 1)]
    else:
        cache = layer_caches(config, layers, projected, value_bytes)
    is_known = any(each.token_bytes for each in cache) or (config.family and config.hidden_size)
    return cache if is_known else []


def _projected_values(entries: Mapping[str, Tensor], stack: str, is_latent: bool) -> dict[int, int]:
    """Cached values per token by layer, from the K and V projections, as a config may not say."""
    widths: Counter[int] = Counter()
    for name in filter((_LATENT if is_latent else _KEYS).search, entries):
        if (number := layer_of(name, stack)) is not None:
            keys = entries[name]
            if not name.endswith(".weight") or not keys.dtype.startswith(("F", "BF")):
                return {}  # quantised weights are packed into other shapes
            values = entries.get(name.replace("k_proj", "v_proj"), keys)
            widths[number] += sum(keys.shape[:1]) + sum(values.shape[:1]) * (not is_latent)
    return widths
