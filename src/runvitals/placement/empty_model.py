"""A model built from its config on torch's meta device, where tensors take no memory."""

import contextlib
import copy
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from runvitals.core.errors import CannotDo, InputError, reason_for


def empty_model(settings: Any, **overrides: Any) -> Any:
    """`settings` is a config.json. Only Transformers' own classes are used, never a model's code.

    `overrides` are for the class's `_from_config`, such as `dtype` or `attn_implementation`.
    """
    family = settings.get("model_type") if isinstance(settings, dict) else None
    if not family or not isinstance(family, str):
        raise InputError("the config gives no model_type")
    try:
        transformers, torch = import_module("transformers"), import_module("torch")
    except ImportError as error:
        raise CannotDo(f"{error.name} is not installed (runvitals[train] has it)") from None
    transformers.logging.set_verbosity_error()
    unknown = f"Transformers {transformers.__version__} does not have"
    if family not in transformers.CONFIG_MAPPING:
        raise CannotDo(f"{unknown} {family!r:.60}, and a model's own code is never run")
    try:
        with _offline(), torch.device("meta"):
            config = transformers.CONFIG_MAPPING[family].from_dict(_usable(settings))
            if config.architectures:
                kind: Any = getattr(transformers, config.architectures[0], None)
            else:
                kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
                kind = kind or transformers.MODEL_MAPPING[type(config)]
            if hasattr(kind, "_from_config"):
                return kind._from_config(config, **overrides)
    except Exception as error:
        cause = " ".join(reason_for(error).split())
        raise InputError(f"building it from the config fails ({cause:.200})") from None
    raise CannotDo(f"{unknown} the model {config.architectures[0]!r:.60}")


def untie_head(model: Any, settings: Any) -> bool:
    """T5's class ties its head regardless, until it loads weights that have one of their own."""
    head = model.get_output_embeddings()
    if is_untied := settings.get("tie_word_embeddings") is False and hasattr(head, "weight"):
        head.weight = copy.deepcopy(head.weight)
    return is_untied


def _usable(settings: Any) -> Any:
    """A config may choose an attention kernel, which needs a GPU or is code from the Hub.

    Transformers writes an infinity as an object, and decodes that only when it reads a file.
    """
    if isinstance(settings, list):
        return list(map(_usable, settings))
    if not isinstance(settings, dict):
        return settings
    if list(settings) == ["__float__"]:
        return float(settings["__float__"])
    kept = (key for key in settings if "_implementation" not in str(key))
    return {key: _usable(settings[key]) for key in kept}


@contextlib.contextmanager
def _offline() -> Iterator[None]:
    """Some classes fetch a backbone that their config names."""
    constants: Any = import_module("huggingface_hub.constants")
    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before
