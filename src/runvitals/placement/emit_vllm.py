"""A plan as vLLM's variables and flags."""

import math
import os
import shlex
from itertools import groupby

from runvitals.core.errors import CannotDo
from runvitals.placement.cards import Cards
from runvitals.placement.emitted import Emitted, joined, layer_counts, on_node
from runvitals.placement.engine import Workload
from runvitals.placement.plan import Plan
from runvitals.placement.shape import Shape


def vllm(plan: Plan, shape: Shape, workload: Workload, cards: Cards) -> Emitted:
    """The line is a pipeline's variables, or a command without its model.

    The advice has each node's whole command.
    """
    shards, is_split = plan.shards, plan.node_count > 1
    if len(shards) > 1 and any(map(cards.is_slice, shards)):
        raise CannotDo("vLLM joins GPUs with NCCL, which cannot use a MIG slice of this plan")
    variables = [f"VLLM_PP_LAYER_PARTITION={joined(layer_counts(plan))}"]
    variables *= plan.parallel == "pipeline"
    flags = [f"--{plan.parallel}-parallel-size", str(len(shards))]
    if workload.context:
        flags += ["--max-model-len", str(workload.context), "--max-num-seqs", str(workload.batch)]
    if workload.cache_type:
        flags += ["--kv-cache-dtype", workload.cache_type]
    if shape.format and (share := cards.memory_share(shards)):
        flags += ["--gpu-memory-utilization", f"{share:g}"]

    # Each launch must have as many GPUs as any other, so a larger node is launched several times.
    each = math.gcd(*(len(list(turn)) for _, turn in groupby(shards, lambda shard: shard.node)))
    launches = [shards[start : start + each] for start in range(0, len(shards), each)]
    advice = []
    for rank, own in enumerate(launches):
        joining = ["--nnodes", str(len(launches)), "--node-rank", str(rank)]
        joining += ["--master-addr", shards[0].node, *["--headless"] * bool(rank)]
        command = "vllm", "serve", *_model_to_serve(shape), *flags, *joining * is_split
        advice.append(on_node(own[0].node, *cards.visible(own), *variables, *command))

    # Scripts parse the line for --size, so that has UUIDs only where numbers may mislead.
    wants_uuids = bool(shape.format) or cards.may_be_renumbered(shards[0].node)
    by_uuid = wants_uuids and cards.have_uuids(shards)
    are_the_first = [shard.index for shard in shards] == list(range(len(shards)))
    is_named = not is_split and (by_uuid or not are_the_first)
    visible = cards.visible(shards, by_uuid) * is_named
    # After `env`, a command's variable works in `$(...)` as well as pasted.
    serve = [*["env"] * (is_named and by_uuid), *visible, "vllm", "serve", *flags]
    line = visible + variables if variables else serve
    says_more = is_split or shape.format or cards.have_uuids(shards)
    return Emitted(shlex.join(line), advice if says_more else [])


def _model_to_serve(shape: Shape) -> list[str]:
    """vLLM takes a folder of safetensors, but a GGUF file itself."""
    if not shape.file:
        return ["MODEL"]
    name = shape.file if shape.format == "gguf" else os.path.dirname(shape.file) or "."
    if not (hub := shape.hub):
        return [name]
    name = f"{hub.repository}:{hub.tag}" if hub.tag else name
    return [name, *["--revision", hub.revision] * (hub.revision != "main")]
