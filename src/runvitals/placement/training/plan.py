"""Which ways to train fit on a cluster, and what would if none does."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from runvitals.core.errors import CannotDo
from runvitals.core.units import counted, size
from runvitals.placement.cards import Cards
from runvitals.placement.plan import Excluded, Place, Plan, Shard, label, largest_first
from runvitals.placement.tensor import on_fewest_nodes
from runvitals.placement.training.ways import Recipe, Tracer, Way, way_of

LORA_RANK = 16
MALLOC_SETTING = "MALLOC_MMAP_THRESHOLD_=65536"
MALLOC_GROWTH = 1.5  # without that setting, the peak RSS of real steps was up to 1.45 of the plan
_MOST_PLACES = 4096  # sharding over more is never advised


class Training(msgspec.Struct):
    batch: int
    context: int
    precision: str
    lora_rank: int | None
    attention: str
    ways: list[Way]

    @property
    def best(self) -> Way | None:
        """On the fewest places, and then without checkpointing, which costs time."""
        fitting = (way for way in self.ways if way.fits)
        return min(fitting, key=lambda way: (way.places, way.checkpointing), default=None)


class TrainingPlan(Plan, kw_only=True, omit_defaults=True):
    training: Training

    @property
    def needs_malloc_setting(self) -> bool:
        on_cpus = (shard for shard in self.shards if shard.device == "cpu")
        return any(shard.bytes * MALLOC_GROWTH > shard.capacity_bytes for shard in on_cpus)


def without_slices(places: list[Place], cards: Cards) -> tuple[list[Place], list[Excluded]]:
    """NCCL cannot join a MIG slice to anything, so one serves alone if it is the largest place."""
    largest = largest_first(places)[:1]
    kept = [place for place in places if not cards.is_slice(place)]
    kept = largest if any(map(cards.is_slice, largest)) else kept
    reason = "a model cannot be sharded over a MIG slice"
    return kept, [
        Excluded(p.node, reason, p.device) for p in sorted({*places} - {*kept}, key=label)
    ]


def plan_training(trace: Tracer, recipe: Recipe, layers: int, places: list[Place]) -> TrainingPlan:
    largest = largest_first(places)
    ways = [way for each in (False, True) for way in _ways(trace, recipe, each, largest)]
    ways.sort(key=lambda way: way.places > 1)
    training = Training(*recipe[:3], recipe.lora_rank or None, trace(recipe, True).attention, ways)
    way = training.best or min(ways, key=lambda way: _lacking(way, largest))
    needed, parallel = way.peak_bytes * way.places, "sharded" if way.places > 1 else "whole"
    if way.fits:
        chosen = sorted(on_fewest_nodes(largest, way.places, way.peak_bytes), key=places.index)
        shards = [
            Shard(p.node, p.device, 0, layers, way.peak_bytes, p.capacity_bytes) for p in chosen
        ]
        plan = Plan.of(parallel, needed, shards, exhaustive=True)
    elif largest:
        smallest = largest[way.places - 1]
        reason = (
            f"at best it needs {size(way.peak_bytes)}{' on each' * (way.places > 1)}, and "
            f"{label(smallest)} has {size(smallest.capacity_bytes)}"
        )
        plan = Plan.refusal(parallel, needed, _lacking(way, largest) * way.places, reason, places)
        plan.would_fit = [
            f"{each}, with checkpointing" for each in _alternatives(trace, recipe, largest)
        ]
    else:
        plan = Plan.without_places(parallel, needed)
    plan.engine, plan.weights_bytes = "transformers", way.weights_bytes * way.places
    plan.cache_bytes, plan.working_bytes = 0, needed - plan.weights_bytes
    return TrainingPlan(**msgspec.structs.asdict(plan), training=training)


def _ways(trace: Tracer, recipe: Recipe, checkpointing: bool, largest: list[Place]) -> list[Way]:
    """Whole, and sharded over the fewest places that fit, or else over those that lack least."""
    ways = [way_of(trace, recipe, checkpointing, 1)]
    # Of equal places, more are never worse. So only the last of each size can lack least.
    lasts = {place.capacity_bytes: count for count, place in enumerate(largest[1:], 2)}.values()

    def sharded(count: int) -> Way:
        return way_of(trace, recipe, checkpointing, count)

    for last in lasts:
        if _lacking(sharded(last), largest) <= 0:
            room = largest[last - 1].capacity_bytes
            fewest = bisect_left(range(last), True, 2, key=lambda n: sharded(n).peak_bytes <= room)
            ways.append(sharded(fewest))
            break
    else:
        ways += sorted(map(sharded, lasts), key=lambda way: _lacking(way, largest))[:1]
    for way in ways:
        way.fits = _lacking(way, largest) <= 0
    return ways


def _lacking(way: Way, largest: list[Place]) -> int:
    return way.peak_bytes - (largest[way.places - 1].capacity_bytes if largest else 0)


def _alternatives(trace: Tracer, recipe: Recipe, largest: list[Place]) -> Iterator[str]:
    """Each changes as little of the request as it can, and is sharded if need be."""

    def fits(other: Recipe) -> bool:
        return any(way.fits for way in _ways(trace, other, True, largest))

    single = recipe._replace(batch=1)
    shorter = [2**n for n in range(6, (recipe.context - 1).bit_length())]
    if fits(single):
        most = bisect_left(
            range(recipe.batch), True, 2, key=lambda n: not fits(recipe._replace(batch=n))
        )
        yield f"a batch of {most - 1}"
    elif count := bisect_left(shorter, True, key=lambda n: not fits(single._replace(context=n))):
        yield f"a context of {shorter[count - 1]}" + " and a batch of 1" * (recipe.batch > 1)
    halved = recipe._replace(precision="bf16")
    if fits(halved):
        yield "bfloat16 throughout (--precision bf16)"
    with suppress(CannotDo, ImportError):  # PEFT may be missing, or unable to adapt this model
        if not recipe.lora_rank and fits(halved._replace(lora_rank=LORA_RANK)):
            yield "LoRA (--train lora)"
    room = largest[0].capacity_bytes
    count = bisect_left(
        range(_MOST_PLACES),
        True,
        2,
        key=lambda n: way_of(trace, recipe, True, n).peak_bytes <= room,
    )
    if count < _MOST_PLACES:
        yield f"sharding over {counted(count, unit_of(largest[0]))} of {size(room)}"
    else:
        yield f"{size(way_of(trace, recipe, True, 1).peak_bytes)} on one {unit_of(largest[0])}"


def unit_of(place: Place | Shard) -> str:
    return "node" if place.device == "cpu" else "GPU"
