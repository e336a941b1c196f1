"""Every layer split evenly over several places, so that the smallest of them decides."""

from runvitals.model.units import counted, size
from runvitals.placement.pipeline import label
from runvitals.placement.plan import Place, Plan, Shard, new_plan, refusal
from runvitals.placement.shape import Shape


def plan_tensor(shape: Shape, tokens: int, places: list[Place]) -> Plan:
    """On one node if any will do, and on the fewest places."""
    weights, cache = sum(shape.weights), sum(shape.cache_per_token) * tokens
    largest = sorted(places, key=lambda place: place.capacity_bytes, reverse=True)
    if not largest:
        return refusal(
            "tensor", weights + cache, weights + cache, "no node has memory to offer", []
        )
    # A head of keys and values is not divided, but copied to each place that needs it.
    shares = {
        count: -(-weights // count) + -(-cache // min(count, shape.kv_heads or count))
        for count in range(1, len(largest) + 1)
        if _divides_the_heads(shape, count)
    }
    nodes: dict[str, list[Place]] = {}
    for place in largest:
        nodes.setdefault(place.node, []).append(place)
    within_a_node = list(filter(None, (_fewest(each, shares) for each in nodes.values())))
    chosen = min(within_a_node, key=len, default=None) or _fewest(largest, shares)
    if chosen:
        share, layers = shares[len(chosen)], len(shape.weights)
        shards = [
            Shard(place.node, place.device, 0, layers, share, place.capacity_bytes)
            for place in sorted(chosen, key=places.index)
        ]
        return new_plan("tensor", share * len(chosen), shards, exhaustive=True)

    count = min(shares, key=lambda n: n * (shares[n] - largest[n - 1].capacity_bytes))
    smallest, share = largest[count - 1], shares[count]
    most = smallest.capacity_bytes * count
    reason = (
        f"an even split over {counted(count, 'place')} puts {size(share)} on each, and "
        f"{label(smallest)} has {size(smallest.capacity_bytes)}"
    )
    if len(largest) not in shares:
        reason += f"; its {shape.heads} heads cannot be split {len(largest)} ways"
    plan = refusal("tensor", share * count, share * count - most, reason, places)
    plan.would_fit = [f"a model of up to {size(most)}"] * bool(most)
    return plan


def _fewest(largest: list[Place], shares: dict[int, int]) -> list[Place]:
    for count, place in enumerate(largest, 1):
        if count in shares and shares[count] <= place.capacity_bytes:
            return largest[:count]
    return []


def _divides_the_heads(shape: Shape, count: int) -> bool:
    heads, kv_heads = shape.heads or count, shape.kv_heads or count
    return heads % count == 0 and (kv_heads % count == 0 or count % kv_heads == 0)
