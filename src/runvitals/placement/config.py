"""What a model's config.json says, whichever names its family uses."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from runvitals.core.errors import InputError
from runvitals.placement.families import FAMILIES, Family

CONFIG_BYTES = 16 << 20
_NESTED = ("thinker_config", "llm_config", "language_config", "text_config")
_SYNONYMS = {
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "max_position_embeddings": ("n_positions",),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "decoder_attention_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "hidden_size": ("n_embd", "d_model", "dim"),
    "head_dim": ("d_kv", "kv_channels", "attention_head_dim"),
    "dtype": ("torch_dtype",),
    "intermediate_size": ("n_inner", "d_ff", "ffn_dim", "decoder_ffn_dim", "ffn_hidden_size"),
    "shared_intermediate_size": ("shared_expert_intermediate_size", "intermediate_size_mlp"),
    "linear_num_key_heads": ("linear_num_heads",),
    "linear_num_value_heads": ("linear_num_heads",),
    "linear_key_head_dim": ("linear_head_dim",),
    "linear_value_head_dim": ("linear_head_dim",),
    "activation_function": ("dense_act_fn",),
    "decoder_layers": ("num_decoder_layers",),
    "layer_types": ("layers_block_type",),
    "full_period": ("sliding_window_pattern", "full_attention_interval", "attn_layer_period"),
    "full_layers": ("attn_layer_indices", "full_attn_idxs"),
    "state_size": ("mamba_d_state", "ssm_state_size"),
    "conv_kernel": ("mamba_d_conv", "linear_conv_kernel_dim", "conv_L_cache"),
    "expand": ("mamba_expand",),
    "n_groups": ("mamba_n_groups", "mamba_ngroups"),
    "chunk_size": ("mamba_chunk_size",),
    "mamba_num_heads": ("mamba_n_heads",),
    "mamba_head_dim": ("mamba_d_head",),
}

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Width = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class _Essentials(msgspec.Struct):
    """These mean the same in every family, so a value of another type is an error."""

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
    qk_rope_head_dim: Width | None = None
    dtype: str | None = None


class _Quantization(msgspec.Struct):
    quant_method: str = ""


class ModelConfig(_Essentials):
    """Families use the further names in their own ways, so a value of another type is ignored."""

    model_type: str = ""
    quantization_config: _Quantization | None = None
    vocab_size: Width = 0
    intermediate_size: Width = 0
    activation_function: str = ""
    shared_intermediate_size: Width = 0
    moe_intermediate_size: Width = 0
    num_experts_per_tok: Width = 0
    decoder_layers: Width = 0
    max_position_embeddings: Width = 0
    max_source_positions: Width = 0
    # Which layers are of which kind:
    layer_types: list[str] = []
    hybrid_override_pattern: str = ""
    compress_ratios: list[Width] = []
    full_period: Width = 0
    attn_layer_offset: Width | None = None
    full_layers: list[int] | None = None
    no_rope_layers: list[int] = []
    num_kv_shared_layers: Width = 0
    # Attention:
    sliding_window: Count | None = None
    attention_chunk_size: Count | None = None
    v_head_dim: Width = 0
    global_head_dim: Width = 0
    num_global_key_value_heads: Width = 0
    attention_k_eq_v: bool = False
    per_layer_config: dict[str, _Essentials] = {}
    sliding_heads_factor: Count = 1
    index_head_dim: Width = 0
    index_n_heads: Width = 0
    indexer_types: list[str] = []
    compress_rates: dict[str, Count] = {}
    # Recurrence:
    state_size: Width = 0
    conv_kernel: Width = 0
    expand: Width = 0
    n_groups: Count = 1
    chunk_size: Count = 256
    mamba_d_ssm: Width = 0
    mamba_num_heads: Width = 0
    mamba_head_dim: Width = 0
    linear_num_key_heads: Width = 0
    linear_num_value_heads: Width = 0
    linear_key_head_dim: Width = 0
    linear_value_head_dim: Width = 0

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(self.model_type)

    @property
    def head_width(self) -> int:
        heads = self.num_attention_heads
        return self.head_dim or ((self.hidden_size or 0) // heads if heads else 0)

    @property
    def kv_heads(self) -> int | None:
        is_multi_query = self.multi_query and not self.new_decoder_architecture
        has_one = is_multi_query or self.kv_lora_rank
        return 1 if has_one else self.num_key_value_heads or self.num_attention_heads


def config_of(settings: Any, what: str) -> ModelConfig:
    """Of the language model, if it is part of a larger one."""
    if isinstance(settings, dict):
        settings = _completed(settings)
    try:
        config = ModelConfig(**msgspec.structs.asdict(_converted(settings, _Essentials)))
    except msgspec.ValidationError as error:
        raise InputError(f"the config.json of {what} cannot be used ({error})") from None
    for field in msgspec.structs.fields(ModelConfig)[len(_Essentials.__struct_fields__) :]:
        if field.name in settings:
            with suppress(msgspec.ValidationError):
                setattr(config, field.name, _converted(settings[field.name], field.type))
    return config


def _converted(value: Any, kind: Any) -> Any:
    return msgspec.convert(value, kind, strict=False)


def _completed(settings: dict[str, Any]) -> dict[str, Any]:
    """A setting of null stays null, since Mistral's default is to have a window."""
    for name in _NESTED:
        if isinstance(inner := settings.get(name), dict):
            settings = inner | settings | {k: v for k, v in inner.items() if v is not None}
    family = FAMILIES.get(str(settings.get("model_type")), Family())
    completed = {**family.defaults, **settings}
    for name, others in _SYNONYMS.items():
        if given := [settings[each] for each in (name, *others) if each in settings]:
            completed[name] = next(filter(None, given), None)
    if isinstance(pattern := completed.get("full_period"), str):  # EXAONE's is "LLLG"
        completed["full_period"] = len(pattern)
    return completed
