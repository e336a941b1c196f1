"""Every layer split evenly over several places, so that the smallest of them decides."""

from itertools import islice

from runvitals.core.units import counted, size
from runvitals.placement.engine import Footprint
from runvitals.placement.plan import Place, Plan, Shard, by_node, label, largest_first

_COUNTS_TRIED = 16


def plan_tensor(footprint: Footprint, places: list[Place]) -> Plan:
    """On the fewest nodes, and then on the fewest places."""
    largest, needed = largest_first(places), sum(footprint.sizes) + footprint.working_bytes
    if not largest:
        return Plan.without_places("tensor", needed)
    shares = {  # the bytes on each place, by the number of places
        count: footprint.share(count)
        for count in range(1, len(largest) + 1)
        if _divides_the_heads(footprint, count)
    }
    possible = (count for count in shares if shares[count] <= largest[count - 1].capacity_bytes)
    options = (on_fewest_nodes(largest, n, shares[n]) for n in islice(possible, _COUNTS_TRIED))
    chosen = min(options, key=lambda places: len(by_node(places)), default=None)
    if chosen:
        share, layers = shares[len(chosen)], len(footprint.sizes)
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
        reason += f"; its {footprint.heads} heads cannot be split {len(largest)} ways"
    plan = Plan.refusal("tensor", share * count, share * count - most, reason, places)
    plan.would_fit = [f"a model of up to {size(most)}"] * bool(most)
    return plan


def on_fewest_nodes(largest: list[Place], count: int, share: int) -> list[Place]:
    nodes = by_node([place for place in largest if place.capacity_bytes >= share]).values()
    fullest = sorted(nodes, key=lambda places: min(count, len(places)), reverse=True)
    return [place for places in fullest for place in places][:count]


def _divides_the_heads(footprint: Footprint, count: int) -> bool:
    ways = (part.most_ways or count for part in footprint.parts)
    is_even = all(each % count == 0 or count % each == 0 for each in ways)
    return is_even and (footprint.heads or count) % count == 0
