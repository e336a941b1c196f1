"""Plans a model on a cluster, and says which other requests would fit."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from runvitals.cluster.state import Node
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.core.units import size
from runvitals.placement.capacity import find_places
from runvitals.placement.cards import Cards
from runvitals.placement.engine import CACHE, WEIGHTS, WORKING, Engine, Footprint, Workload
from runvitals.placement.pipeline import pipeline_fits, plan_pipeline
from runvitals.placement.plan import Place, Plan, label
from runvitals.placement.shape import Shape
from runvitals.placement.tensor import plan_tensor

_CHUNKS = (2048, 512, 128)
_SHARES_TRIED = 16


class PlanRequest(NamedTuple):
    shape: Shape
    engine: Engine
    workload: Workload
    parallel: str
    on: str
    reserve: int | None
    most: int | None

    def footprint(self, places: list[Place]) -> Footprint:
        device = places[0].device.partition(":")[0] if places else "cpu"
        is_one_host = len({place.node for place in places}) == 1
        workload = self.workload._replace(device=device, is_one_host=is_one_host)
        return self.engine.footprint(self.shape, workload)

    def with_workload(self, **changes: Any) -> "PlanRequest":
        return self._replace(workload=self.workload._replace(**changes))


class Bill(NamedTuple):
    """What a plan's memory is for, over all its places."""

    parts: dict[str, int]  # they add up to the plan's `needed_bytes`
    host_bytes: int
    reserve_bytes: int


def place_on_cluster(request: PlanRequest, nodes: list[Node]) -> tuple[Plan, Bill]:
    """A refusal also says which other requests would fit."""
    places, excluded = find_places(nodes, request.on, request.reserve, request.most)
    footprint = request.footprint(places)
    if request.workload.context and sum(footprint.sizes) > MOST_BYTES:
        raise InputError(f"it needs over {size(MOST_BYTES)}; check --context and --batch")
    planner = plan_tensor if request.parallel == "tensor" else _plan_beside_working_memory
    plan = planner(footprint, places)
    cards = Cards(nodes)
    has_a_share = request.engine.takes_one_share and cards.memory_share(places) is not None
    if has_a_share and not cards.fit_one_share(plan):
        offers = cards.at_each_share(places)
        enough = (each for each in offers[:_SHARES_TRIED] if _fits(request, each[0]))
        places, too_full = next(enough, offers[0])
        plan, excluded = planner(footprint, places), excluded + too_full
        plan.would_fit = []  # the planner advises more memory, which the share may not reach
    plan.excluded = excluded
    if not plan.fits:
        plan.would_fit[:0] = _alternatives(request, nodes, places)
    parts = _parts(plan, footprint, len(places))
    if request.shape.format:
        plan.engine, plan.notes = request.engine.name, [*request.shape.notes, *footprint.notes]
        if 0 < (longest := request.shape.longest_context) < request.workload.context:
            plan.notes.append(f"the model is made for {longest} tokens, and may refuse more")
        plan.weights_bytes, plan.cache_bytes = parts[WEIGHTS], parts.get(CACHE, 0)
        plan.working_bytes = plan.needed_bytes - plan.weights_bytes - plan.cache_bytes
    return plan, Bill(parts, footprint.host_bytes, _reserve(request, nodes, plan))


def _plan_beside_working_memory(footprint: Footprint, places: list[Place]) -> Plan:
    working, sizes = footprint.working_bytes, footprint.sizes
    if not (room := _room_left(places, working)) and places:
        needed, most = sum(sizes) + working, max(place.capacity_bytes for place in places)
        reason = f"no place holds its working memory, of {size(working)}"
        return Plan.refusal("pipeline", needed, needed - most, reason, places)
    plan = plan_pipeline(sizes, room, footprint.tied_bytes)
    for shard in plan.shards:
        shard.bytes += working
        shard.capacity_bytes += working
    plan.needed_bytes += working * (len(plan.shards) or min(len(room), len(sizes)) or 1)
    if not plan.fits and working and room:
        where = " in each place" * (len(room) > 1)
        plan.reason = f"beside {size(working)} of working memory{where}, {plan.reason}"
        plan.offered = places
    return plan


def _room_left(places: list[Place], working: int) -> list[Place]:
    roomy = (place for place in places if place.capacity_bytes > working)
    return [replace(place, capacity_bytes=place.capacity_bytes - working) for place in roomy]


def _parts(plan: Plan, footprint: Footprint, places: int) -> dict[str, int]:
    """Bytes by part. A copy, as of tied weights, counts in the part of its original."""
    parts: Counter[str] = Counter()
    if plan.parallel == "tensor":
        counts = range(1, places + 1)
        count = next((n for n in counts if n * footprint.share(n) == plan.needed_bytes), 1)
        for part in footprint.parts:
            parts[part.name] += part.share(count) * count
    else:
        for part in footprint.parts:
            parts[part.name] += sum(part.layers)
        is_divided = plan.needed_bytes > parts.total() + footprint.working_bytes
        parts[WEIGHTS] += footprint.tied_bytes * is_divided
    parts[WORKING] += plan.needed_bytes - parts.total()
    return dict(parts)


def _reserve(request: PlanRequest, nodes: list[Node], plan: Plan) -> int:
    used = set(map(label, plan.shards or plan.offered))

    def offered(reserve: int | None) -> int:
        places, _ = find_places(nodes, request.on, reserve, None)
        return sum(place.capacity_bytes for place in places if label(place) in used)

    return offered(0) - offered(request.reserve)


def _alternatives(request: PlanRequest, nodes: list[Node], places: list[Place]) -> Iterator[str]:
    def largest(name: str, asked: int) -> int:
        def overflows(count: int) -> bool:
            return not _fits(request.with_workload(**{name: count}), places)

        if asked <= 1 or overflows(1):
            return 0
        return bisect_left(range(1, asked), True, key=overflows)

    if request.parallel == "tensor" and _fits(request._replace(parallel="pipeline"), places):
        yield "a pipeline (--parallel pipeline)"
    if context := largest("context", request.workload.context):
        yield f"a context of {context}"
    if batch := largest("batch", request.workload.batch):
        yield f"a batch of {batch}"
    smaller = (
        n for n in request.engine.cache_types if _fits(request.with_workload(cache_type=n), places)
    )
    if cache_type := next(smaller, None):
        yield f"a quantised cache (--cache-type {cache_type})"
    if chunk := next(
        (n for n in _CHUNKS if _fits(request.with_workload(prefill_chunk=n), places)), None
    ):
        yield f"prompts read {chunk} tokens at a time (--prefill-chunk {chunk})"
    in_ram, _ = find_places(nodes, "cpu", request.reserve, request.most)
    if in_ram != places and _fits(request, in_ram):
        yield "CPU memory (--on cpu)"


def _fits(request: PlanRequest, places: list[Place]) -> bool:
    try:
        footprint = request.footprint(places)
    except InputError:  # the engine cannot run this model that way
        return False
    if request.parallel == "tensor":
        return plan_tensor(footprint, places).fits
    room = _room_left(places, footprint.working_bytes)
    return pipeline_fits(footprint.sizes, room, footprint.tied_bytes)
