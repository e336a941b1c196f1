"""What a model's config.json says, whichever names its family uses."""

from typing import Annotated, Any

import msgspec

from runvitals.core.errors import InputError

CONFIG_BYTES = 16 << 20
_SYNONYMS = {
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "n_kv_heads", "multi_query_group_num"),
    "hidden_size": ("n_embd", "d_model", "dim"),
    "head_dim": ("d_kv", "kv_channels"),
    "dtype": ("torch_dtype",),
}

Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Width = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class ModelConfig(msgspec.Struct):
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
    layer_types: list[str] | None = None
    dtype: str | None = None


def config_of(settings: Any, what: str) -> ModelConfig:
    if isinstance(settings, dict):
        settings = dict(settings)
        if isinstance(of_text := settings.get("text_config"), dict):  # in a multimodal model
            settings |= {name: value for name, value in of_text.items() if value is not None}
        for name, others in _SYNONYMS.items():
            settings[name] = next(filter(None, map(settings.get, (name, *others))), None)
    try:
        return msgspec.convert(settings, ModelConfig, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the config.json of {what} cannot be used ({error})") from None
