"""Contiguous ranges of layers: on the fewest nodes, the fewest places, and then most evenly.

A larger place can stand in for a smaller one, so the best `n` places are always the `n` largest.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, combinations, islice

from runvitals.placement.packing import EXACT_PLACES, Layers, Split
from runvitals.placement.plan import Place, Plan, Shard, by_node, largest_first
from runvitals.placement.shortfall import refuse_pipeline

_INEXACT_PRECISION = Fraction(1, 500)
_SETS_TRIED = 100  # sets of nodes, for each size of set


def plan_pipeline(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> Plan:
    """`tied_bytes` is in the first layer's size, and the last needs a copy if it is elsewhere."""
    needed = sum(sizes)
    largest = max(places, key=lambda place: place.capacity_bytes, default=None)
    if largest and largest.capacity_bytes >= needed:
        shard = Shard(largest.node, largest.device, 0, len(sizes), needed, largest.capacity_bytes)
        return Plan.of("pipeline", needed, [shard], exhaustive=True)
    layers = _divided(sizes, places, tied_bytes)
    if not (chosen := _fewest_places(layers, places)):
        return refuse_pipeline(layers, places, needed)
    candidates, tried_all = _on_fewest_nodes(layers, places, chosen)
    shards = min((_balance(layers, each) for each in candidates), key=_worst_ratio)
    return Plan.of("pipeline", layers.total, shards, exhaustive=layers.is_exact and tried_all)


def pipeline_fits(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> bool:
    is_whole = max((place.capacity_bytes for place in places), default=-1) >= sum(sizes)
    return is_whole or bool(_fewest_places(_divided(sizes, places, tied_bytes), places))


def _divided(sizes: Sequence[int], places: list[Place], tied_bytes: int) -> Layers:
    """The layers when they are in several places, so that the last has its own tied weights."""
    are_few = min(len(places), len(sizes)) <= EXACT_PLACES
    return Layers([*sizes[:-1], sizes[-1] + tied_bytes], is_exhaustive=are_few)


def _fewest_places(layers: Layers, places: list[Place]) -> list[Place]:
    """The fewest that hold the layers, in their given order. Empty if the layers do not fit."""
    largest = largest_first(places)[: len(layers.sizes)]  # each needs a layer
    capacities = [place.capacity_bytes for place in largest]

    def is_enough(count: int) -> bool:
        return layers.fit(capacities[:count])

    # The count is likely near the least possible, where trying is cheapest, so steps start small.
    low, step = _least_count(layers, capacities), 1
    while counts := range(low, min(low + step, len(largest) + 1)):
        if is_enough(counts[-1]):
            chosen = set(largest[: low + bisect_left(counts[:-1], True, key=is_enough)])
            return [place for place in places if place in chosen]
        low, step = counts.stop, step * 2
    return []


def _on_fewest_nodes(
    layers: Layers, places: list[Place], chosen: list[Place]
) -> tuple[list[list[Place]], bool]:
    """The sets of places on the fewest nodes, at worst `chosen`, and whether all were tried.

    Fewer nodes come before fewer places, since a hop over the network costs more than one GPU.
    """
    if len(nodes := by_node(places)) == len(places):
        return [chosen], True
    usual = max(1, sorted(layers.sizes)[len(layers.sizes) // 2])
    totals = {name: sum(p.capacity_bytes for p in own) for name, own in nodes.items()}
    held = {name: sum(p.capacity_bytes // usual for p in own) for name, own in nodes.items()}
    ranked = sorted(nodes, key=lambda name: (held[name], totals[name]), reverse=True)
    tried_all = True
    for count in range(_least_count(layers, totals.values()), len(by_node(chosen))):
        tried_all &= math.comb(len(nodes), count) <= _SETS_TRIED
        tried = islice(combinations(ranked, count), _SETS_TRIED if tried_all else 4)
        sets = ([p for name in nodes if name in names for p in nodes[name]] for names in tried)
        if fitting := [found for each in sets if (found := _fewest_places(layers, each))]:
            fewest = min(map(len, fitting))
            return [each for each in fitting if len(each) == fewest], tried_all
    return [chosen], tried_all


def _balance(layers: Layers, places: list[Place]) -> list[Shard]:
    """Bisects for the split in which the fullest place is least full."""
    groups = by_node(places).values()
    places = [place for group in groups for place in group]
    capacities = [place.capacity_bytes for place in places]
    nodes = [number for number, group in enumerate(groups) for _ in group]
    # Leaving a node and coming back is a last resort.
    is_together = 1 < len(groups) < len(places) and layers.pack_together(capacities, nodes)
    pack = partial(layers.pack_together, nodes=nodes) if is_together else layers.pack
    shards = _shards(layers, pack(capacities) or [], places)
    low, high = Fraction(layers.total, sum(capacities)), _worst_ratio(shards)
    while high - low > (0 if layers.is_exact else _INEXACT_PRECISION):
        middle = (low + high) / 2
        if not (better := pack(_scaled(capacities, middle))):
            low = middle
            if not layers.is_exact:
                continue
            # If nothing fits just below the present ratio either, that ratio is the best.
            rounded_up = [-share for share in _scaled(capacities, -high)]
            if not (better := pack([share - 1 for share in rounded_up])):
                break
        shards = _shards(layers, better, places)
        high = _worst_ratio(shards)
    # People and programs expect GPU 0 to come before GPU 1.
    in_order = layers.in_order(_scaled(capacities, high), range(len(places)))
    return _shards(layers, in_order, places) if in_order else shards


def _least_count(layers: Layers, capacities: Iterable[int]) -> int:
    """How many of them it would take if layers could be cut anywhere."""
    return bisect_left([*accumulate(sorted(capacities, reverse=True))], layers.total) + 1


def _shards(layers: Layers, split: Split, places: list[Place]) -> list[Shard]:
    shards, start = [], 0
    for index, end in split:
        place, held = places[index], layers.sums[end] - layers.sums[start]
        shards.append(Shard(place.node, place.device, start, end, held, place.capacity_bytes))
        start = end
    return shards


def _worst_ratio(shards: list[Shard]) -> Fraction:
    return max(Fraction(shard.bytes, shard.capacity_bytes) for shard in shards)


def _scaled(capacities: list[int], ratio: Fraction) -> list[int]:
    numerator, denominator = ratio.numerator, ratio.denominator
    return [capacity * numerator // denominator for capacity in capacities]
