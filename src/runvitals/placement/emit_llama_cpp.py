"""A plan as llama.cpp's flags."""

import shlex

from runvitals.core.errors import CannotDo
from runvitals.placement.cards import Cards
from runvitals.placement.emitted import Emitted, joined, layer_counts, on_node
from runvitals.placement.engine import Workload
from runvitals.placement.llama_cpp_engine import cache_type, gguf_settings, slot_tokens
from runvitals.placement.plan import Plan, Shard
from runvitals.placement.shape import Shape

_DEVICES = {"cuda": "CUDA", "rocm": "ROCm", "xpu": "SYCL", "mps": "MTL"}
_PORT = 50052
_INSECURE = "RPC is insecure: a server obeys whoever reaches it, so use only a private network"


def llama_cpp(plan: Plan, shape: Shape, workload: Workload, cards: Cards) -> Emitted:
    """The line holds only flags, so it numbers GPUs as their node does. The advice has UUIDs."""
    on_cpu, is_split = plan.shards[0].kind == "cpu", plan.node_count > 1
    # The main node keeps the embeddings in its RAM, and samples from the last layer's output.
    main = plan.shards[0 if on_cpu else -1].node
    own = [shard for shard in plan.shards if shard.node == main]
    # Its own CPU can take no share of a split, so it has a server like any other node.
    local = [] if on_cpu else own
    servers: dict[str, list[Shard]] = {}
    for shard in plan.shards:
        if is_split and shard not in local:
            servers.setdefault(shard.node, []).append(shard)
    remote = [shard for shards in servers.values() for shard in shards]
    hosts = {node: "127.0.0.1" if node == main else node for node in servers}
    if unusable := [host for host in hosts.values() if set(host) & set(",:")]:
        raise CannotDo(f"llama.cpp's --rpc cannot take {unusable[0]!r:.80} as the name of a host")

    is_one_cpu = on_cpu and not is_split
    sizing = ["--tensor-split", joined(_shares(plan, shape))]
    if shape.format:
        sizing += ["-ngl", "0", "--device", "none"] if is_one_cpu else ["-ngl", "all"]
        sizing += _cache_flags(shape, workload)

    def flags(numbers: list[int]) -> list[str]:
        words = ["--rpc", joined(f"{host}:{_PORT}" for host in hosts.values())] * is_split
        # By default, the remote devices come first, and then the local ones by number.
        is_default = remote + local == plan.shards and numbers == list(range(len(local)))
        if not (is_default or is_one_cpu):
            names = [f"RPC{n}" for n in range(len(remote))]
            names += [f"{_device_name(s)}{n}" for s, n in zip(local, numbers, strict=True)]
            words += ["--device", joined(names[(remote + local).index(s)] for s in plan.shards)]
        return words + sizing

    advice = [_INSECURE] * is_split
    for node, shards in servers.items():
        address = "127.0.0.1" if node == main else "0.0.0.0"
        server = ["ggml-rpc-server", "--host", address, "--port", str(_PORT)]
        advice.append(on_node(node, *cards.visible(shards), *server, *["--device", "CPU"] * on_cpu))
    if is_split or (shape.format and local) or any(cards.uuid(main, s.index) for s in local):
        command = "llama-server", *_model_flags(shape), *flags(list(range(len(local))))
        advice.append(on_node(main, *cards.visible(own), *command))
    if shape.hub and shape.hub.revision != "main":
        advice.append(f"llama.cpp fetches only main; download {shape.hub.revision} and use -m")
    # Scripts that give --size bring their own --rpc, and a second one would add servers to theirs.
    line = sizing if is_split and not shape.format else flags(list(map(cards.number, local)))
    return Emitted(shlex.join(line), advice)


def _model_flags(shape: Shape) -> list[str]:
    if shape.format != "gguf" or not shape.file:
        return ["-m", "MODEL"]
    if not shape.hub:
        return ["-m", shape.file]
    return ["--hf-repo", shape.hub.repository, "--hf-file", shape.file.split("/", 2)[2]]


def _shares(plan: Plan, shape: Shape) -> list[int]:
    """llama.cpp counts the output as a layer, and the prediction blocks that it does not load."""
    *counts, last = layer_counts(plan)
    return [*counts, last + 1 + gguf_settings(shape).most("nextn_predict_layers")]


def _cache_flags(shape: Shape, workload: Workload) -> list[str]:
    if not workload.context:
        return []
    # The context is shared out among the slots.
    total = slot_tokens(workload.context) * workload.batch
    flags = ["-c", str(total), "-np", str(workload.batch)]
    if kind := cache_type(shape, workload):
        flags += ["-ctk", f"{kind}_0", "-ctv", f"{kind}_0"]
    return flags


def _device_name(shard: Shard) -> str:
    if shard.kind not in _DEVICES:
        raise CannotDo(f"llama.cpp needs the kind of {shard.node}'s GPU, such as NAME/cuda:0=SIZE")
    return _DEVICES[shard.kind]
