"""A plan, as `place --json` prints it, and what one is made from."""

import msgspec


class Place(msgspec.Struct, frozen=True):
    """Somewhere for a shard: a node's CPU memory, or one of its GPUs."""

    node: str
    device: str
    capacity_bytes: int


class Shard(msgspec.Struct):
    node: str
    device: str
    start_layer: int
    end_layer: int  # exclusive
    bytes: int
    capacity_bytes: int


class Excluded(msgspec.Struct, omit_defaults=True):
    node: str
    reason: str
    device: str | None = None  # if the node's others are not


class Plan(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    fits: bool
    short_bytes: int
    parallel: str
    needed_bytes: int
    shards: list[Shard]
    excluded: list[Excluded]
    exhaustive: bool  # False if a better plan, or on refusal any, may have been missed
    # On refusal:
    reason: str | None = None
    would_fit: list[str] = []
    offered: list[Place] = []


def new_plan(parallel: str, needed_bytes: int, shards: list[Shard], *, exhaustive: bool) -> Plan:
    return Plan(
        format=1,
        fits=bool(shards),
        short_bytes=0,
        parallel=parallel,
        needed_bytes=needed_bytes,
        shards=shards,
        excluded=[],
        exhaustive=exhaustive,
    )


def refusal(
    parallel: str, needed_bytes: int, short_bytes: int, reason: str, places: list[Place]
) -> Plan:
    plan = new_plan(parallel, needed_bytes, [], exhaustive=True)
    plan.short_bytes, plan.reason = short_bytes, reason
    plan.offered = places
    return plan


def label(place: Place | Shard | Excluded) -> str:
    return place.node if place.device in (None, "cpu") else f"{place.node} {place.device}"


def by_node(places: list[Place]) -> dict[str, list[Place]]:
    nodes: dict[str, list[Place]] = {}
    for place in places:
        nodes.setdefault(place.node, []).append(place)
    return nodes


def largest_first(places: list[Place]) -> list[Place]:
    return sorted(places, key=lambda place: place.capacity_bytes, reverse=True)
