"""A plan in the forms that people paste."""

import json
import os
from collections.abc import Iterable
from importlib import import_module
from itertools import groupby

from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import CannotDo, InputError, reason_for
from runvitals.core.warn import warn_once
from runvitals.placement.plan import Plan, Shard, label
from runvitals.placement.shape import HEADER_BYTES, Shape, modules_of, shape_of

_VISIBILITY = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
_LLAMA_CPP_DEVICES = {"cuda": "CUDA", "rocm": "ROCm"}


def check_form(form: str, parallel: str, shape: Shape) -> None:
    """Refuses what cannot be expressed, before any node is asked for its state."""
    if parallel == "tensor" and form != "vllm":
        raise InputError(f"--emit {form} is for pipelines; it cannot express --parallel tensor")
    if form == "accelerate" and shape.stack is None:
        raise InputError("--emit accelerate needs the names in a safetensors --model")


def emit(form: str, plan: Plan, shape: Shape, path: str) -> str:
    if form == "accelerate":
        return _accelerate(plan, shape, path)
    counts = [shard.end_layer - shard.start_layer for shard in plan.shards]
    kind, indices = plan.shards[0].kind, _gpus_to_name(plan)
    if form == "llama.cpp":
        counts[-1] += 1  # it counts the output as one more layer
        devices = ",".join(f"{_LLAMA_CPP_DEVICES[kind]}{index}" for index in indices)
        return f"--device {devices} " * bool(indices) + f"--tensor-split {_joined(counts)}"
    visible = f"{_VISIBILITY[kind]}={_joined(indices)} " if indices else ""
    if plan.parallel == "tensor":
        return f"{visible}vllm serve --tensor-parallel-size {len(counts)}"
    return f"{visible}VLLM_PP_LAYER_PARTITION={_joined(counts)}"


def node_order(plan: Plan) -> list[str]:
    """Instructions for a plan on several nodes, whose order the setting itself cannot express."""
    turns = [list(shards) for _, shards in groupby(plan.shards, lambda shard: shard.node)]
    nodes = [shards[0].node for shards in turns]
    if len(nodes) == 1:
        return []
    if len(set(nodes)) < len(nodes):
        order = ", ".join(map(label, plan.shards))
        return [f"it fits only by coming back to a node, which your server may not allow: {order}"]
    lines = [f"start the nodes in this order: {', '.join(nodes)}"]
    for shards in turns:
        if variable := _VISIBILITY.get(shards[0].kind):
            lines.append(f"on {shards[0].node}, set {variable}={_joined(s.index for s in shards)}")
    return lines


def _accelerate(plan: Plan, shape: Shape, path: str) -> str:
    if plan.node_count > 1:
        raise CannotDo(f"Accelerate runs on one host, and this plan needs {plan.node_count}")
    try:
        shape = _as_transformers_names_it(os.path.expanduser(path), len(shape.weights))
    except Exception as error:
        cause = f"Transformers cannot say what it calls the modules ({reason_for(error):.200})"
        warn_once("modules", f"{cause}, so these are the checkpoint's names")
    shards = plan.shards
    # Accelerate wants tied weights on one device, so a tied head stays with the embeddings.
    devices = dict.fromkeys(shape.first_modules, _torch_device(shards[0]))
    for shard in shards:
        layers = range(shard.start_layer, shard.end_layer)
        devices |= {f"{shape.stack}.{layer}": _torch_device(shard) for layer in layers}
    return json.dumps(devices | dict.fromkeys(shape.last_modules, _torch_device(shards[-1])))


def _as_transformers_names_it(path: str, layers: int) -> Shape:
    """Builds the model without weights, since its modules may not be named as in its checkpoint."""
    folder = path if os.path.isdir(path) else os.path.dirname(path) or "."
    file = os.path.join(folder, "config.json")
    settings = parse_json(read_bounded(file, HEADER_BYTES), file)
    if "model_type" not in settings or not settings.get("architectures"):
        raise LookupError("config.json names no architecture")
    transformers = import_module("transformers")
    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with import_module("torch").device("meta"):
        model = getattr(transformers, settings["architectures"][0])(config)
    own = {name: each.numel() for name, each in [*model.named_parameters(), *model.named_buffers()]}
    shape = shape_of(own, path, layers=layers, tied=False)
    stack = shape.stack or ""
    names = (name for name, _ in model.named_parameters(remove_duplicate=False))
    tied = modules_of([n for n in names if n not in own and not n.startswith(f"{stack}.")], stack)
    last = tuple(name for name in shape.last_modules if name not in tied)
    return shape._replace(first_modules=(*shape.first_modules, *tied), last_modules=last)


def _torch_device(shard: Shard) -> int | str:
    return shard.index if shard.kind in (*_VISIBILITY, "gpu") else shard.device


def _gpus_to_name(plan: Plan) -> list[int]:
    """Empty for a plan on several nodes, and for GPUs 0, 1, 2 and so on, which are the default."""
    kinds = {shard.kind for shard in plan.shards}
    if plan.node_count > 1 or len(kinds) > 1 or kinds.isdisjoint(_VISIBILITY):
        return []
    indices = [shard.index for shard in plan.shards]
    return [] if indices == list(range(len(indices))) else indices


def _joined(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
