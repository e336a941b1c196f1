"""A plan in the forms that people paste."""

import json
from itertools import groupby

from runvitals.core.errors import CannotDo, InputError
from runvitals.placement.plan import Plan, Shard, label
from runvitals.placement.shape import Shape

_VISIBILITY = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
_LLAMA_CPP_DEVICES = {"cuda": "CUDA", "rocm": "ROCm"}


def check_form(form: str, parallel: str, shape: Shape) -> None:
    """Before any node is asked."""
    if parallel == "tensor" and form != "vllm":
        raise InputError(f"--emit {form} is for pipelines; it cannot express --parallel tensor")
    if form == "accelerate" and shape.stack is None:
        raise InputError("--emit accelerate needs the names in a safetensors --model")


def emit(form: str, plan: Plan, shape: Shape) -> str:
    if form == "accelerate":
        return _accelerate(plan.shards, shape)
    counts = [shard.end_layer - shard.start_layer for shard in plan.shards]
    kind, indices = _unusual_gpus(plan.shards)
    if form == "llama.cpp":
        counts[-1] += 1  # it counts the output as one more layer
        devices = ",".join(f"{_LLAMA_CPP_DEVICES[kind]}{index}" for index in indices)
        return f"--device {devices} " * bool(indices) + f"--tensor-split {_joined(counts)}"
    visible = f"{_VISIBILITY[kind]}={_joined(indices)} " if indices else ""
    if plan.parallel == "tensor":
        return f"{visible}vllm serve --tensor-parallel-size {len(counts)}"
    return f"{visible}VLLM_PP_LAYER_PARTITION={_joined(counts)}"


def node_order(plan: Plan) -> list[str]:
    """What a setting for several nodes cannot say."""
    turns = [list(shards) for _, shards in groupby(plan.shards, lambda shard: shard.node)]
    nodes = [shards[0].node for shards in turns]
    if len(nodes) == 1:
        return []
    if len(set(nodes)) < len(nodes):
        order = ", ".join(map(label, plan.shards))
        return [f"it fits only by coming back to a node, which your server may not allow: {order}"]
    lines = [f"start the nodes in this order: {', '.join(nodes)}"]
    for shards in turns:
        kind = shards[0].device.partition(":")[0]
        if kind in _VISIBILITY:
            indices = ",".join(shard.device.partition(":")[2] for shard in shards)
            lines.append(f"on {shards[0].node}, set {_VISIBILITY[kind]}={indices}")
    return lines


def _accelerate(shards: list[Shard], shape: Shape) -> str:
    if len(nodes := {shard.node for shard in shards}) > 1:
        raise CannotDo(f"Accelerate runs on one host, and this plan needs {len(nodes)}")
    # It wants tied weights on one device, so a tied head stays with the embeddings.
    devices = dict.fromkeys(shape.first_modules, _torch_device(shards[0]))
    for shard in shards:
        layers = range(shard.start_layer, shard.end_layer)
        devices |= {f"{shape.stack}.{layer}": _torch_device(shard) for layer in layers}
    return json.dumps(devices | dict.fromkeys(shape.last_modules, _torch_device(shards[-1])))


def _torch_device(shard: Shard) -> int | str:
    kind, _, index = shard.device.partition(":")
    return int(index or 0) if kind in (*_VISIBILITY, "gpu") else shard.device


def _unusual_gpus(shards: list[Shard]) -> tuple[str, list[int]]:
    """Those of a plan for one node, unless they are its first ones in order."""
    kind, _, _ = shards[0].device.partition(":")
    is_of_one_kind = all(s.node == shards[0].node and s.device.startswith(kind) for s in shards)
    if kind not in _VISIBILITY or not is_of_one_kind:
        return kind, []
    indices = [int(shard.device.partition(":")[2]) for shard in shards]
    return kind, [] if indices == list(range(len(indices))) else indices


def _joined(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))
