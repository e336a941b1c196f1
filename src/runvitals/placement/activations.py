"""What a pass over a prompt holds at its peak, which is within one layer.

The factors count the tensors that are alive together in Transformers' own layers.
"""

from runvitals.placement.cache import state_widths
from runvitals.placement.config import ModelConfig
from runvitals.placement.shape import FLOAT32, Activations

_DELTA_CHUNK = 64


def activations_of(config: ModelConfig, value_bytes: int) -> Activations:
    hidden, heads = config.hidden_size or 0, config.num_attention_heads or 0
    inner = config.intermediate_size or 4 * hidden
    queries = heads * max(config.head_width, config.global_head_dim, 2 * config.v_head_dim)
    expert = 4 * (config.moe_intermediate_size or inner) * value_bytes
    experts = config.num_experts_per_tok * (expert + 3 * hidden * value_bytes)
    norm = 3 * hidden * FLOAT32
    copies = 5 if config.activation_function == "gelu_new" else 3  # that one is not fused
    mlp = copies * max(inner, config.shared_intermediate_size) * value_bytes
    widest = max(mlp, experts, 5 * queries * value_bytes, norm)
    scores = heads * config.family.score_bytes * value_bytes // 2 if config.family else 0
    scores = max(scores, 2 * config.index_n_heads * FLOAT32)  # an indexer has its own heads
    return Activations(
        value_bytes=value_bytes,
        token_bytes=4 * hidden * value_bytes + widest,
        key_bytes=2 * queries * value_bytes,
        pair_bytes=scores,
        # torch's fused attention for CPUs needs keys and values of one width.
        cpu_pair_bytes=max(scores, 9 * heads * bool(config.kv_lora_rank)),
        scan_bytes=_scan_bytes(config),
        logits_bytes=config.vocab_size * FLOAT32,
    )


def _scan_bytes(config: ModelConfig) -> int:
    channels, values = state_widths(config)
    if not values:
        return 0
    if config.linear_num_value_heads:
        return (6 * channels + 2 * _DELTA_CHUNK * config.linear_num_value_heads) * FLOAT32
    if config.family and config.family.state == "mamba":
        return 3 * values * FLOAT32  # a whole state for each token
    # Mamba 2 scores the pairs of tokens within a chunk, and keeps a state for each chunk.
    heads, chunk = config.mamba_num_heads or config.num_attention_heads or 0, config.chunk_size
    return (8 * channels + 4 * heads * chunk + 3 * values // chunk) * FLOAT32
