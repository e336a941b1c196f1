"""Every layer split evenly over several places, so that the smallest of them decides."""

from itertools import islice

from runvitals.core.units import counted, size
from runvitals.placement.plan import Place, Plan, Shard, by_node, label, largest_first
from runvitals.placement.shape import Shape

_COUNTS_TRIED = 16


def plan_tensor(shape: Shape, tokens: int, places: list[Place]) -> Plan:
    """On the fewest nodes, and then on the fewest places."""
    weights, cache = sum(shape.weights), sum(shape.cache_per_token) * tokens
    largest, needed = largest_first(places), weights + cache
    if not largest:
        return Plan.refusal("tensor", needed, needed, "no node has memory to offer", [])
    # The bytes on each place, by the number of places. A KV head is copied, never divided.
    shares = {
        count: -(-weights // count) + -(-cache // min(count, shape.kv_heads or count))
        for count in range(1, len(largest) + 1)
        if _divides_the_heads(shape, count)
    }
    possible = (count for count in shares if shares[count] <= largest[count - 1].capacity_bytes)
    options = (_on_fewest_nodes(largest, n, shares[n]) for n in islice(possible, _COUNTS_TRIED))
    chosen = min(options, key=lambda places: len(by_node(places)), default=None)
    if chosen:
        share, layers = shares[len(chosen)], len(shape.weights)
        shards = [
            Shard(place.node, place.device, 0, layers, share, place.capacity_bytes)
            for place in sorted(chosen, key=places.index)
        ]
        return Plan.of("tensor", share * len(chosen), shards, exhaustive=True)

    count = min(shares, key=lambda n: n * (shares[n] - largest[n - 1].capacity_bytes))
    smallest, share = largest[count - 1], shares[count]
    most = smallest.capacity_bytes * count
    reason = (
        f"an even split over {counted(count, 'place')} puts {size(share)} on each, and "
        f"{label(smallest)} has {size(smallest.capacity_bytes)}"
    )
    if len(largest) not in shares:
        reason += f"; its {shape.heads} heads cannot be split {len(largest)} ways"
    plan = Plan.refusal("tensor", share * count, share * count - most, reason, places)
    plan.would_fit = [f"a model of up to {size(most)}"] * bool(most)
    return plan


def _on_fewest_nodes(largest: list[Place], count: int, share: int) -> list[Place]:
    nodes = by_node([place for place in largest if place.capacity_bytes >= share]).values()
    fullest = sorted(nodes, key=lambda places: min(count, len(places)), reverse=True)
    return [place for places in fullest for place in places][:count]


def _divides_the_heads(shape: Shape, count: int) -> bool:
    heads, kv_heads = shape.heads or count, shape.kv_heads or count
    return heads % count == 0 and (kv_heads % count == 0 or count % kv_heads == 0)
