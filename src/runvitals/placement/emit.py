"""A plan in the forms that people paste."""

import json
from collections.abc import Iterable
from itertools import groupby

from runvitals.core.errors import CannotDo, InputError
from runvitals.placement.plan import Plan, Shard, label
from runvitals.placement.shape import Shape

_VISIBILITY = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
_LLAMA_CPP_DEVICES = {"cuda": "CUDA", "rocm": "ROCm"}


def check_form(form: str, parallel: str, shape: Shape) -> None:
    """Refuses what cannot be expressed, before any node is asked for its state."""
    if parallel == "tensor" and form != "vllm":
        raise InputError(f"--emit {form} is for pipelines; it cannot express --parallel tensor")
    if form == "accelerate" and shape.stack is None:
        raise InputError("--emit accelerate needs the names in a safetensors --model")


def emit(form: str, plan: Plan, shape: Shape) -> str:
    if form == "accelerate":
        return _accelerate(plan, shape)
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


def _accelerate(plan: Plan, shape: Shape) -> str:
    if plan.node_count > 1:
        raise CannotDo(f"Accelerate runs on one host, and this plan needs {plan.node_count}")
    shards = plan.shards
    # Accelerate wants tied weights on one device, so a tied head stays with the embeddings.
    devices = dict.fromkeys(shape.first_modules, _torch_device(shards[0]))
    for shard in shards:
        layers = range(shard.start_layer, shard.end_layer)
        devices |= {f"{shape.stack}.{layer}": _torch_device(shard) for layer in layers}
    return json.dumps(devices | dict.fromkeys(shape.last_modules, _torch_device(shards[-1])))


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
