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

    @property
    def kind(self) -> str:
        """Such as `cuda`, for the device `cuda:1`."""
        return self.device.partition(":")[0]

    @property
    def index(self) -> int:
        return int(self.device.rpartition(":")[2]) if ":" in self.device else 0


class Excluded(msgspec.Struct, omit_defaults=True):
    node: str
    reason: str
    device: str | None = None  # set if only this device of the node is excluded


class Plan(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    fits: bool
    short_bytes: int
    parallel: str
    needed_bytes: int
    shards: list[Shard]
    excluded: list[Excluded]
    exhaustive: bool  # False if the search may have missed a better plan, or the only one
    # For a model that was read. The three sizes add up to `needed_bytes`.
    engine: str | None = None
    weights_bytes: int | None = None
    cache_bytes: int | None = None
    working_bytes: int | None = None
    notes: list[str] = []
    # On refusal:
    reason: str | None = None
    would_fit: list[str] = []
    offered: list[Place] = []

    @classmethod
    def of(cls, parallel: str, needed_bytes: int, shards: list[Shard], exhaustive: bool) -> "Plan":
        return cls(
            format=1,
            fits=bool(shards),
            short_bytes=0,
            parallel=parallel,
            needed_bytes=needed_bytes,
            shards=shards,
            excluded=[],
            exhaustive=exhaustive,
        )

    @classmethod
    def refusal(
        cls, parallel: str, needed: int, short: int, reason: str, offered: list[Place]
    ) -> "Plan":
        plan = cls.of(parallel, needed, [], exhaustive=True)
        plan.short_bytes, plan.reason, plan.offered = short, reason, offered
        return plan

    @classmethod
    def without_places(cls, parallel: str, needed: int) -> "Plan":
        return cls.refusal(parallel, needed, needed, "no node has memory to offer", [])

    @property
    def node_count(self) -> int:
        return len({shard.node for shard in self.shards})


def label(place: Place | Shard | Excluded) -> str:
    return place.node if place.device in (None, "cpu") else f"{place.node} {place.device}"


def by_node(places: list[Place]) -> dict[str, list[Place]]:
    nodes: dict[str, list[Place]] = {}
    for place in places:
        nodes.setdefault(place.node, []).append(place)
    return nodes


def largest_first(places: list[Place]) -> list[Place]:
    return sorted(places, key=lambda place: place.capacity_bytes, reverse=True)
