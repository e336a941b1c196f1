"""A model's shape from its config.json, where there are no headers to read."""

from typing import Any

from runvitals.core.errors import CannotDo, InputError
from runvitals.placement.checkpoint import checkpoint_shape
from runvitals.placement.config import config_of
from runvitals.placement.empty_model import empty_model, untie_head
from runvitals.placement.shape import MOST_LAYERS, Shape, Tensor


def shape_from_config(settings: Any, path: str) -> Shape:
    if (layers := config_of(settings, path).num_hidden_layers or 0) > MOST_LAYERS:
        raise InputError(f"{path} has {layers} layers, and the limit is {MOST_LAYERS}")
    try:
        model = empty_model({k: v for k, v in settings.items() if k != "quantization_config"})
    except (CannotDo, InputError) as error:
        lack = f"{path} has no safetensors or GGUF beside it, so Transformers must build the model"
        raise InputError(f"{lack}, but {error}; or give --size and --layers") from None
    config = model.config.to_dict() | {"architectures": [type(model).__name__]}
    if untie_head(model, settings):
        config["tie_word_embeddings"] = False
    saved = model.state_dict()
    tensors = {
        name: Tensor(_spelled(each.dtype), tuple(each.shape), each.numel() * each.element_size())
        for name, each in [*model.named_parameters(), *model.named_buffers()]
        if name in saved
    }
    shape = checkpoint_shape(tensors, config, path)
    note = f"only the config was read, so weights count as {str(model.dtype).split('.')[-1]}"
    if quantised := settings.get("quantization_config"):
        note += ", which is too much for this quantised model"
        config["quantization_config"] = quantised
    return shape._replace(notes=(*shape.notes, note), settings=config)


def _spelled(dtype: object) -> str:
    """As safetensors does: torch.bfloat16 is BF16."""
    return str(dtype).removeprefix("torch.").replace("float", "f").replace("int", "i").upper()
