"""A plan in the forms that people paste."""

import json

from runvitals.cluster.state import Node
from runvitals.core.errors import CannotDo, InputError, reason_for
from runvitals.core.warn import warn_once
from runvitals.placement.cards import VISIBILITY, Cards
from runvitals.placement.emit_llama_cpp import llama_cpp
from runvitals.placement.emit_vllm import vllm
from runvitals.placement.emitted import Emitted, joined, on_node
from runvitals.placement.empty_model import empty_model
from runvitals.placement.layering import modules_of, shape_of
from runvitals.placement.plan import Plan, Shard
from runvitals.placement.request import PlanRequest
from runvitals.placement.shape import Shape


def check_form(form: str, parallel: str, shape: Shape) -> None:
    """Refuses what cannot be expressed, before any node is asked for its state."""
    if parallel == "tensor" and form != "vllm":
        raise InputError(f"--emit {form} is for pipelines; it cannot express --parallel tensor")
    if form == "accelerate" and shape.stack is None:
        raise InputError("--emit accelerate needs the names in a safetensors --model")


def emit(form: str, plan: Plan, request: PlanRequest, nodes: list[Node]) -> Emitted:
    cards, shape = Cards(nodes), request.shape
    cards.check(plan)
    if form == "accelerate":
        return Emitted(_accelerate(plan, shape, cards), _numbering(plan, cards))
    emitted = (vllm if form == "vllm" else llama_cpp)(plan, shape, request.workload, cards)
    if shape.cache and not request.workload.context:
        emitted.advice.append(f"without --context, the plan leaves no room for {form}'s cache")
    return emitted


def _numbering(plan: Plan, cards: Cards) -> list[str]:
    """A device map keeps the node's own numbers, and this variable makes CUDA agree with them."""
    first = plan.shards[0]
    if first.kind != "cuda":
        return []
    last = max(shard.index for shard in plan.shards)
    indices = range(last if cards.is_slice(first) else 0, last + 1)
    uuids = [cards.uuid(first.node, index) for index in indices]
    return [on_node(first.node, "export", f"CUDA_VISIBLE_DEVICES={joined(uuids)}")] * all(uuids)


def _accelerate(plan: Plan, shape: Shape, cards: Cards) -> str:
    if plan.node_count > 1:
        raise CannotDo(f"Accelerate runs on one host, and this plan needs {plan.node_count}")
    try:
        shape = _as_transformers_names_it(shape)
    except Exception as error:
        cause = f"Transformers cannot say what it calls the modules ({reason_for(error):.200})"
        warn_once("modules", f"{cause}, so these are the checkpoint's names")
    shards = plan.shards
    # Accelerate wants tied weights on one device, so a tied head stays with the embeddings.
    devices = dict.fromkeys(shape.first_modules, _torch_device(shards[0], cards))
    for shard in shards:
        layers = range(shard.start_layer, shard.end_layer)
        devices |= {f"{shape.stack}.{layer}": _torch_device(shard, cards) for layer in layers}
    return json.dumps(devices | dict.fromkeys(shape.last_modules, _torch_device(shards[-1], cards)))


def _as_transformers_names_it(stored: Shape) -> Shape:
    """Builds the model without weights, since its modules may not be named as in its checkpoint."""
    if not stored.settings.get("architectures"):
        raise LookupError("config.json names no architecture")
    model = empty_model(stored.settings)
    own = {name: each.numel() for name, each in [*model.named_parameters(), *model.named_buffers()]}
    shape = shape_of(own, "the model", layers=len(stored.weights), tied=False)
    stack = shape.stack or ""
    names = (name for name, _ in model.named_parameters(remove_duplicate=False))
    tied = modules_of([n for n in names if n not in own and not n.startswith(f"{stack}.")], stack)
    last = tuple(name for name in shape.last_modules if name not in tied)
    return shape._replace(first_modules=(*shape.first_modules, *tied), last_modules=last)


def _torch_device(shard: Shard, cards: Cards) -> int | str:
    return cards.number(shard) if shard.kind in (*VISIBILITY, "gpu") else shard.device
