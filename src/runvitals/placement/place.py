"""`runvitals.place()`, and the same for a model on a cluster."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from runvitals.cluster.state import Node
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.placement.capacity import find_places, no_room
from runvitals.placement.engine import Engine, Footprint, Workload
from runvitals.placement.pipeline import pipeline_fits, plan_pipeline
from runvitals.placement.plan import Excluded, Place, Plan, Shard
from runvitals.placement.shape import MOST_LAYERS, Shape
from runvitals.placement.tensor import plan_tensor


def place(
    layer_bytes: Iterable[float], node_bytes: Mapping[str, float | None], reserve_bytes: float = 0
) -> Plan:
    """Give contiguous layers to the fewest nodes, and then as evenly as their memory allows.

    `node_bytes` has what is free on each node, or None where that is unknown. `reserve_bytes` is
    kept free on each.
    """
    if not isinstance(layer_bytes, Iterable) or isinstance(layer_bytes, str | bytes | Mapping):
        raise InputError(f"layer_bytes is a list of sizes, not {layer_bytes!r:.60}")
    if not isinstance(node_bytes, Mapping):
        raise InputError(f"node_bytes is a dict of names and sizes, not {node_bytes!r:.60}")
    layers = enumerate(islice(layer_bytes, MOST_LAYERS + 1))
    sizes = [math.ceil(_checked(value, f"layer {number}")) for number, value in layers]
    if not 1 <= len(sizes) <= MOST_LAYERS:
        raise InputError(f"a model has from 1 to {MOST_LAYERS} layers")
    reserve = math.ceil(_checked(reserve_bytes, "the reserve"))
    places, excluded = [], []
    for name, value in node_bytes.items():
        if value is None or value != value:
            excluded.append(Excluded(name, "its free memory is unknown"))
        elif (free := math.floor(_checked(value, f"node {name!r}"))) > reserve:
            places.append(Place(name, "cpu", free - reserve))
        else:
            excluded.append(Excluded(name, no_room(free, reserve)))
    plan = plan_pipeline(sizes, places)
    plan.excluded = excluded
    return plan


class PlanRequest(NamedTuple):
    shape: Shape
    engine: Engine
    workload: Workload
    parallel: str
    on: str
    reserve: int | None
    most: int | None

    def footprint(self, places: Sequence[Place | Shard]) -> Footprint:
        device = places[0].device.partition(":")[0] if places else "cpu"
        return self.engine.footprint(self.shape, self.workload._replace(device=device))

    def but(self, **changes: Any) -> "PlanRequest":
        return self._replace(workload=self.workload._replace(**changes))


def place_on_cluster(request: PlanRequest, nodes: list[Node]) -> Plan:
    """A refusal also says which other requests would fit."""
    places, excluded = find_places(nodes, request.on, request.reserve, request.most)
    footprint = request.footprint(places)
    if request.parallel == "tensor":
        plan = plan_tensor(footprint, places)
    else:
        plan = _plan_beside_working_memory(footprint, places)
    plan.excluded = excluded
    if not plan.fits:
        plan.would_fit[:0] = _alternatives(request, nodes, places)
    return plan


def _plan_beside_working_memory(footprint: Footprint, places: list[Place]) -> Plan:
    working = footprint.working_bytes
    plan = plan_pipeline(footprint.sizes, _less(places, working), footprint.tied_bytes)
    for shard in plan.shards:
        shard.bytes += working
        shard.capacity_bytes += working
    plan.needed_bytes += working * len(plan.shards or plan.offered)
    plan.offered = [] if plan.fits else places
    return plan


def _less(places: list[Place], working: int) -> list[Place]:
    return [Place(p.node, p.device, max(0, p.capacity_bytes - working)) for p in places]


def _alternatives(request: PlanRequest, nodes: list[Node], places: list[Place]) -> Iterator[str]:
    def overflows(context: int) -> bool:
        return not _fits(request.but(context=context), places)

    if request.parallel == "tensor" and _fits(request._replace(parallel="pipeline"), places):
        yield "a pipeline (--parallel pipeline)"
    if (context := request.workload.context) and not overflows(1):
        yield f"a context of {bisect_left(range(1, context), True, key=overflows)}"
    in_ram, _ = find_places(nodes, "cpu", request.reserve, request.most)
    if in_ram != places and _fits(request, in_ram):
        yield "CPU memory (--on cpu)"


def _fits(request: PlanRequest, places: list[Place]) -> bool:
    footprint = request.footprint(places)
    if request.parallel == "tensor":
        return plan_tensor(footprint, places).fits
    room = _less(places, footprint.working_bytes)
    return pipeline_fits(footprint.sizes, room, footprint.tied_bytes)


def _checked(value: Any, what: str) -> Any:
    try:
        if not isinstance(value, bool) and 0 <= value <= MOST_BYTES:
            return value
    except (TypeError, ValueError):  # `suppress` would add a third to a plan for 1,000 nodes
        pass
    raise InputError(f"the size of {what} is a number of bytes, not {value!r:.60}")
