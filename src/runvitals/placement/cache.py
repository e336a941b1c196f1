"""What each layer of a Transformers model keeps for a sequence, from its config."""

from collections.abc import Mapping

from runvitals.placement.config import ModelConfig
from runvitals.placement.families import CHUNKED, FULL, HYBRID, NO_CACHE, RECURRENT, SLIDING
from runvitals.placement.shape import FLOAT32, LayerCache

_SPARSE, _COMPRESSED = "compressed_sparse_attention", "heavily_compressed_attention"
_RATES = {_SPARSE: 4, _COMPRESSED: 128}  # tokens for each entry, in DeepSeek-V4
_OTHER_SPELLINGS = {
    **dict.fromkeys(("M", "mamba", "conv"), RECURRENT),
    **dict.fromkeys(("E", "-", "moe", "mlp"), NO_CACHE),
    **dict.fromkeys(("*", "attention"), FULL),
    **{str(rate): kind for kind, rate in (_RATES | {SLIDING: 0}).items()},
}


def layer_caches(
    config: ModelConfig, layers: int, projected: Mapping[int, int], value_bytes: int
) -> list[LayerCache]:
    """`projected` has the cached values per token of the layers whose weights show them."""
    caches = []
    channels, values = state_widths(config)
    state = channels * config.conv_kernel * value_bytes + values * FLOAT32
    for number, kind in enumerate(layer_kinds(config, layers)):
        if kind in (NO_CACHE, RECURRENT):
            caches.append(LayerCache(state_bytes=state * (kind == RECURRENT)))
            continue
        token = _token_values(config, number, kind, projected.get(number)) * value_bytes
        windows = dict.fromkeys((SLIDING, *_RATES), config.sliding_window)
        window = (windows | {CHUNKED: config.attention_chunk_size}).get(kind)
        extra, fixed = _beside_the_keys(config, number, kind, token / value_bytes)
        fixed = fixed * value_bytes + state * (kind == HYBRID)
        caches.append(LayerCache(token, window, int(fixed), extra * value_bytes))
    return caches


def layer_kinds(config: ModelConfig, layers: int) -> list[str]:
    given = config.layer_types or config.hybrid_override_pattern or config.compress_ratios
    listed = [_OTHER_SPELLINGS.get(str(kind), str(kind)) for kind in given[:layers]]
    if not (family := config.family):  # any layer may attend to everything, and have state too
        is_plain = [kind in (FULL, SLIDING, CHUNKED) for kind in listed]
        return [FULL if any(is_plain[n : n + 1]) else HYBRID for n in range(layers)]
    full = {n % layers for n in config.full_layers or ()}
    if config.no_rope_layers and family.usual == CHUNKED:
        full |= {n for n, has_rope in enumerate(config.no_rope_layers) if not has_rope}
    elif period := config.full_period:
        offset = period - 1 if config.attn_layer_offset is None else config.attn_layer_offset
        full |= set(range(offset, layers, period))
    usual = RECURRENT if family.state and full else family.usual
    kinds = [*listed, *(FULL if n in full else usual for n in range(len(listed), layers))]
    sharing = config.num_kv_shared_layers if config.num_kv_shared_layers < layers else 0
    return kinds[: layers - sharing] + [NO_CACHE] * sharing


def state_widths(config: ModelConfig) -> tuple[int, int]:
    """The channels of a recurrent layer's convolution, and the values in its state."""
    guess = "delta" if config.linear_num_value_heads else "mamba2"
    kind, hidden = config.family.state if config.family else guess, config.hidden_size or 0
    if kind == "delta":
        keys = config.linear_num_key_heads * config.linear_key_head_dim
        values = config.linear_num_value_heads * config.linear_value_head_dim
        return 2 * keys + values, values * config.linear_key_head_dim
    if kind == "conv":
        return hidden, 0
    inner = config.mamba_d_ssm or config.mamba_num_heads * config.mamba_head_dim
    inner = inner or config.expand * hidden
    gates = 2 * config.n_groups * config.state_size * (kind == "mamba2")
    return inner + gates, inner * config.state_size


def _token_values(config: ModelConfig, number: int, kind: str, projected: int | None) -> int:
    if projected:
        return projected
    if config.kv_lora_rank:  # latent attention keeps one compressed vector
        return config.kv_lora_rank + (config.qk_rope_head_dim or 0)
    heads, width = config.kv_heads or 0, config.head_width
    if kind == SLIDING:
        heads *= config.sliding_heads_factor
    elif config.per_layer_config:
        listed = config.per_layer_config  # by numbers with leading zeros
        own = listed.get(str(number).zfill(len(next(iter(listed)))), config)
        heads, width = own.num_key_value_heads or heads, own.head_dim or width
    elif config.global_head_dim:
        width = config.global_head_dim
        heads = (config.attention_k_eq_v and config.num_global_key_value_heads) or heads
    return heads * (width + (config.v_head_dim or width))


def _beside_the_keys(
    config: ModelConfig, number: int, kind: str, token_values: float
) -> tuple[float, float]:
    """Values for each token of the whole context, and a fixed number more."""
    if config.is_encoder_decoder:  # the keys and values of the input, which is fixed for sound
        frames = config.max_source_positions
        return (0, token_values * frames) if frames else (token_values, 0)
    if kind in _RATES:
        rate = config.compress_rates.get(kind, _RATES[kind])
        entry = config.head_width + config.index_head_dim * (kind == _SPARSE)
        # The tokens of the unfinished entry wait with their gates. Sparse entries overlap.
        return entry / rate, entry * rate * (8 if kind == _SPARSE else 2)
    has_no_index = kind == SLIDING or config.indexer_types[number : number + 1] == ["shared"]
    return 0 if has_no_index else config.index_head_dim, 0
