"""What Transformers calls a model's modules, which is not always what its checkpoint does."""

import os
from importlib import import_module
from typing import Any

from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.placement.shape import HEADER_BYTES, Shape, modules_of, shape_of


def with_module_names(shape: Shape, path: str) -> Shape:
    """Builds the model without weights to learn them. On failure the checkpoint's names stay."""
    path = os.path.expanduser(path)
    folder = path if os.path.isdir(path) else os.path.dirname(path) or "."
    try:
        model = _model_without_weights(folder)
        own = dict([*model.named_parameters(), *model.named_buffers()])
        tensors = {name: each.numel() for name, each in own.items()}
        built = shape_of(tensors, path, layers=len(shape.weights), tied=False)
    except Exception as error:
        cause = f"Transformers cannot say what it calls the modules ({reason_for(error):.200})"
        warn_once("modules", f"{cause}, so these are the checkpoint's names")
        return shape
    stack = built.stack or ""
    names = (name for name, _ in model.named_parameters(remove_duplicate=False))
    tied = modules_of([n for n in names if n not in own and not n.startswith(f"{stack}.")], stack)
    last = tuple(name for name in built.last_modules if name not in tied)
    return shape._replace(
        stack=stack, first_modules=(*built.first_modules, *tied), last_modules=last
    )


def _model_without_weights(folder: str) -> Any:
    file = os.path.join(folder, "config.json")
    settings = parse_json(read_bounded(file, HEADER_BYTES), file)
    if "model_type" not in settings or not settings.get("architectures"):
        raise LookupError("config.json names no architecture")
    transformers = import_module("transformers")
    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with import_module("torch").device("meta"):
        return getattr(transformers, settings["architectures"][0])(config)
