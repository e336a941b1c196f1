"""Settings with which families of models are built tiny."""

SIZES = {"vocab_size": 128, "hidden_size": 64, "num_hidden_layers": 6}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ATTENTION = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 96}
WINDOW = ATTENTION | {"sliding_window": 16, "head_dim": 32}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
LATENT = ATTENTION | EXPERTS | {"num_key_value_heads": 4, "n_routed_experts": 4}
LATENT |= {"kv_lora_rank": 32, "q_lora_rank": 16, "n_group": 1, "topk_group": 1}
LATENT |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 16}
INDEXER = {"index_head_dim": 16, "index_n_heads": 2, "index_topk": 8}
DELTA = {"linear_key_head_dim": 16, "linear_value_head_dim": 8, "head_dim": 32}
DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
MAMBA2 = {"mamba_n_heads": 4, "mamba_d_state": 16, "mamba_n_groups": 2, "mamba_chunk_size": 16}
PER_LAYER = {"vocab_size_per_layer_input": 128, "hidden_size_per_layer_input": 8}
TWO_STACKS = {"vocab_size": 128, "d_model": 64, "encoder_layers": 4, "decoder_layers": 2}
TWO_STACKS |= {"encoder_ffn_dim": 96, "decoder_ffn_dim": 96}
TWO_STACKS |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}

FAMILIES = {
    "llama": ATTENTION,
    "gpt2": SIZES | {"n_head": 4},
    "gpt_bigcode": SIZES | {"n_head": 4},
    "gpt_neox": SIZES | {"num_attention_heads": 4, "intermediate_size": 96},
    "falcon": SIZES | {"num_attention_heads": 4},
    "phi3": ATTENTION,
    "mistral": WINDOW,
    "mixtral": ATTENTION,
    "qwen2": ATTENTION | {"sliding_window": 16},
    "qwen3": ATTENTION,
    "qwen3_moe": ATTENTION | EXPERTS | {"num_experts": 4},
    "gemma2": WINDOW,
    "gemma3_text": WINDOW,
    "gemma3": {"text_config": WINDOW, "vision_config": VISION, "mm_tokens_per_image": 4},
    "gemma3n_text": WINDOW | PER_LAYER | {"num_hidden_layers": 10, "num_kv_shared_layers": 5},
    "gemma4_text": WINDOW | PER_LAYER | {"num_hidden_layers": 12, "num_kv_shared_layers": 6},
    "gpt_oss": WINDOW | {"num_local_experts": 4},
    "llama4_text": ATTENTION
    | {"attention_chunk_size": 16, "num_local_experts": 2, "intermediate_size_mlp": 96},
    "cohere2": ATTENTION | {"sliding_window": 16},
    "olmo3": WINDOW,
    "exaone4": WINDOW,
    "mimo_v2_flash": WINDOW | EXPERTS | {"n_routed_experts": 4, "head_dim": 48, "v_head_dim": 16},
    "deepseek_v3": LATENT,
    "deepseek_v32": LATENT | INDEXER,
    "glm_moe_dsa": LATENT | INDEXER | {"index_topk_pattern": "FSFSFS"},
    "deepseek_v4": WINDOW
    | EXPERTS
    | INDEXER
    | {"num_key_value_heads": 1, "n_routed_experts": 4, "q_lora_rank": 16}
    | {"o_groups": 2, "o_lora_rank": 16},
    "mamba": SIZES,
    "falcon_mamba": SIZES,
    "mamba2": SIZES | {"num_heads": 4, "head_dim": 32, "n_groups": 2, "chunk_size": 16},
    "jamba": ATTENTION | {"num_experts": 2},
    "bamba": ATTENTION | MAMBA2 | {"attn_layer_indices": [2]},
    "granitemoehybrid": ATTENTION | MAMBA2 | {"layer_types": ["mamba", "mamba", "attention"] * 2},
    "falcon_h1": ATTENTION | MAMBA2 | {"mamba_d_ssm": 32},
    "nemotron_h": ATTENTION
    | {"hybrid_override_pattern": "M-M*-M", "mamba_num_heads": 8, "mamba_head_dim": 8}
    | {
        "n_routed_experts": 2,
        "moe_intermediate_size": 32,
        "moe_shared_expert_intermediate_size": 32,
        "ssm_state_size": 16,
        "chunk_size": 16,
    },
    "qwen3_next": ATTENTION | DELTA | EXPERTS | {"num_experts": 4},
    "qwen3_5_text": ATTENTION | DELTA,
    "lfm2": ATTENTION | {"full_attn_idxs": [2], "block_auto_adjust_ff_dim": False},
    "t5": {"vocab_size": 128, "d_model": 64, "d_kv": 8, "d_ff": 96, "num_decoder_layers": 2}
    | {"decoder_start_token_id": 0},
    "bart": TWO_STACKS,
}
# These are not in the table of families.
STRANGERS = {
    "afmoe": WINDOW | EXPERTS | {"num_experts": 4},
    "minicpm3": ATTENTION | {"num_key_value_heads": 4, "kv_lora_rank": 32, "q_lora_rank": 16},
    "minimax": ATTENTION | {"num_local_experts": 2},
    "olmo_hybrid": ATTENTION,
    "kimi_linear": LATENT | {"num_experts": 4, "linear_num_heads": 2, "linear_head_dim": 16},
}
