"""What Transformers' config classes know about each `model_type`, and config.json may leave out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

FULL, SLIDING, CHUNKED = "full_attention", "sliding_attention", "chunked_attention"
RECURRENT, HYBRID, NO_CACHE = "linear_attention", "hybrid", "none"


class Family(NamedTuple):
    usual: str = FULL  # the kind of layer that the config does not single out
    defaults: Mapping[str, Any] = {}  # by the names of `ModelConfig`
    state: str | None = None  # the kind of recurrence: mamba, mamba2, delta or conv
    # For each head and pair of tokens, if Transformers does not fuse attention.
    score_bytes: int = 0


def _windowed(window: int | None, period: int | None = None, **defaults: Any) -> Family:
    return Family(SLIDING, {"sliding_window": window, "full_period": period, **defaults})


def _recurrent(state: str, size: int, usual: str = RECURRENT, **defaults: Any) -> Family:
    return Family(usual, {"state_size": size, "conv_kernel": 4, "expand": 2, **defaults}, state)


_GEMMA = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
_LATENT = {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
_DELTA: dict[str, Any] = {"full_period": 4, "head_dim": 256, "linear_num_key_heads": 16}
_DELTA |= {"linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128}

_TABLE = {
    "llama": Family(defaults={"hidden_size": 4096, "num_attention_heads": 32}),
    "gpt2 gpt_neox opt phi olmo olmo2 olmoe granite granitemoe cohere stablelm": Family(),
    "qwen2 qwen2_moe qwen3_moe qwen3_vl_text qwen3_vl_moe_text qwen2_vl qwen2_5_vl": Family(),
    "qwen2_vl_text qwen2_5_vl_text glm4_moe smollm3 bart mbart marian whisper": Family(),
    "phimoe persimmon biogpt pegasus m2m_100 ernie4_5": Family(),
    "qwen3 glm glm4 seed_oss minimax_m2": Family(defaults={"head_dim": 128}),
    "gemma": Family(defaults={"head_dim": 256}),
    "gpt_bigcode": Family(defaults={"multi_query": True}),
    "falcon": Family(defaults={"multi_query": True}, score_bytes=1),  # it always makes a mask
    "t5 mt5 umt5 bloom gptj codegen mpt xglm": Family(score_bytes=12),
    "bert roberta xlm-roberta distilbert": Family(NO_CACHE),
    "mistral ministral": _windowed(4096),
    "mixtral ministral3 phi3 starcoder2": _windowed(None),
    "gemma2": _windowed(4096, 2, **_GEMMA)._replace(score_bytes=12),
    "gemma3 gemma3_text": _windowed(4096, 6, **_GEMMA),
    "gemma3n_text": _windowed(512, 5, **_GEMMA, num_kv_shared_layers=15),
    "gemma4_text": _windowed(512, 6, **_GEMMA, global_head_dim=512, full_layers=[-1]),
    "gpt_oss": _windowed(128, 2, head_dim=64)._replace(score_bytes=6),
    "cohere2 olmo3 exaone4": _windowed(4096, 4),
    "mimo_v2_flash": _windowed(
        129, 6, head_dim=192, v_head_dim=128, full_layers=[0], sliding_heads_factor=2
    )._replace(score_bytes=6),
    "llama4_text": Family(
        CHUNKED, {"attention_chunk_size": 8192, "full_period": 4, "head_dim": 128}
    ),
    "deepseek_v2 deepseek_v3 kimi_k2 glm4_moe_lite": Family(defaults=_LATENT),
    "deepseek_v32 glm_moe_dsa": Family(defaults=_LATENT | {"index_head_dim": 128}),
    "deepseek_v4": Family(
        "compressed_sparse_attention",  # the larger of its two kinds
        {"sliding_window": 128, "head_dim": 512, "num_key_value_heads": 1, "index_head_dim": 128},
        score_bytes=17,
    ),
    "mamba falcon_mamba": _recurrent("mamba", 16),
    "jamba": _recurrent("mamba", 16, full_period=8, attn_layer_offset=4),
    "mamba2": _recurrent("mamba2", 128, n_groups=8),
    "nemotron_h": _recurrent("mamba2", 128, n_groups=8, head_dim=128),
    "bamba granitemoehybrid": _recurrent("mamba2", 256),
    "falcon_h1": _recurrent("mamba2", 256, HYBRID, mamba_d_ssm=1024),
    "qwen3_next qwen3_5_text qwen3_5_moe_text": _recurrent("delta", 0, **_DELTA),
    "lfm2 lfm2_moe": _recurrent("conv", 0, FULL, conv_kernel=3),
}
FAMILIES = {name: family for names, family in _TABLE.items() for name in names.split()}
