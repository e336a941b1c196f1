"""Contiguous ranges of layers: on the fewest nodes, the fewest places, and then most evenly.

A larger place can stand in for a smaller one, so the best `n` places are always the `n` largest.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, combinations, islice
from operator import attrgetter

from runvitals.placement.packing import EXACT_PLACES, Layers, Split
from runvitals.placement.plan import Place, Plan, Shard, by_node, largest_first
from runvitals.placement.shortfall import refuse_pipeline

_INEXACT_PRECISION = Fraction(1, 500)
_SETS_TRIED = 100  # sets of nodes, for each size of set

_capacity: Callable[[Place], int] = attrgetter("capacity_bytes")


def plan_pipeline(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> Plan:
    """`tied_bytes` is in the first layer's size, and the last needs a copy if it is elsewhere."""
    needed = sum(sizes)
    largest = max(places, key=_capacity, default=None)
    if largest and largest.capacity_bytes >= needed:
        shard = Shard(largest.node, largest.device, 0, len(sizes), needed, largest.capacity_bytes)
        return Plan.of("pipeline", needed, [shard], exhaustive=True)
    planner = _Planner(sizes, places, tied_bytes)
    if chosen := planner.fewest_places(places):
        candidates = planner.on_fewer_nodes(chosen) or [chosen]
        shards = min(map(planner.balance, candidates), key=_worst_ratio)
        exhaustive = planner.is_exact and planner.tried_all_nodes
        return Plan.of("pipeline", planner.layers.total, shards, exhaustive)
    return refuse_pipeline(planner.layers, places, needed, is_exact=planner.is_exact)


def pipeline_fits(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> bool:
    is_whole = max(map(_capacity, places), default=-1) >= sum(sizes)
    return is_whole or bool(_Planner(sizes, places, tied_bytes).fewest_places(places))


class _Planner:
    def __init__(self, sizes: Sequence[int], places: list[Place], tied_bytes: int) -> None:
        layers = self.layers = Layers([*sizes[:-1], sizes[-1] + tied_bytes])
        self._places = places
        self.is_exact = layers.is_regular or min(len(places), len(layers.sizes)) <= EXACT_PLACES
        self.tried_all_nodes = True

    def fewest_places(self, places: list[Place]) -> list[Place]:
        """The fewest that hold the layers, in their given order. Empty if the layers do not fit."""
        largest = largest_first(places)[: len(self.layers.sizes)]  # each needs a layer
        capacities = list(map(_capacity, largest))
        least = self._least_count(capacities)
        count = _first(least, len(largest), lambda n: bool(self._pack(capacities[:n])))
        chosen = set(largest[: count or 0])
        return [place for place in places if place in chosen]

    def on_fewer_nodes(self, chosen: list[Place]) -> list[list[Place]]:
        """Sets of places on fewer nodes than `chosen`. The network is slower than more GPUs are."""
        if len(nodes := by_node(self._places)) == len(self._places):
            return []
        usual = max(1, sorted(self.layers.sizes)[len(self.layers.sizes) // 2])
        totals = {name: sum(map(_capacity, places)) for name, places in nodes.items()}
        layers = {name: sum(_capacity(p) // usual for p in own) for name, own in nodes.items()}
        ranked = sorted(nodes, key=lambda name: (layers[name], totals[name]), reverse=True)
        for count in range(self._least_count(totals.values()), len(by_node(chosen))):
            self.tried_all_nodes &= math.comb(len(nodes), count) <= _SETS_TRIED
            tried = islice(combinations(ranked, count), _SETS_TRIED if self.tried_all_nodes else 4)
            sets = ([p for name in nodes if name in names for p in nodes[name]] for names in tried)
            if fitting := list(filter(None, map(self.fewest_places, sets))):
                fewest = min(map(len, fitting))
                return [places for places in fitting if len(places) == fewest]
        return []

    def balance(self, places: list[Place]) -> list[Shard]:
        """Bisects for the split in which the fullest place is least full."""
        groups = by_node(places).values()
        places = [place for group in groups for place in group]
        capacities = list(map(_capacity, places))
        pack: Callable[[list[int]], Split | None] = self._pack
        if 1 < len(groups) < len(places):  # leaving a node and coming back is a last resort
            nodes = [number for number, group in enumerate(groups) for _ in group]
            if self.layers.pack_together(capacities, nodes):
                pack = partial(self.layers.pack_together, nodes=nodes)
        shards = self._shards(pack(capacities) or [], places)
        low, high = Fraction(self.layers.total, sum(capacities)), _worst_ratio(shards)
        while high - low > (0 if self.is_exact else _INEXACT_PRECISION):
            middle = (low + high) / 2
            if not (better := pack(_scaled(capacities, middle))):
                low = middle
                if not self.is_exact:
                    continue
                # If nothing fits just below the present ratio either, that ratio is the best.
                if not (better := pack([-share - 1 for share in _scaled(capacities, -high)])):
                    break
            shards = self._shards(better, places)
            high = _worst_ratio(shards)
        # People and programs expect GPU 0 to come before GPU 1.
        in_order = self.layers.in_this_order(_scaled(capacities, high))
        return self._shards(in_order, places) if in_order else shards

    def _least_count(self, capacities: Iterable[int]) -> int:
        """How many of them it would take if layers could be cut anywhere."""
        return bisect_left([*accumulate(sorted(capacities, reverse=True))], self.layers.total) + 1

    def _pack(self, capacities: list[int]) -> Split | None:
        return self.layers.pack(capacities, is_exact=self.is_exact)

    def _shards(self, split: Split, places: list[Place]) -> list[Shard]:
        shards, start = [], 0
        for index, end in split:
            place, held = places[index], self.layers.sums[end] - self.layers.sums[start]
            shards.append(Shard(place.node, place.device, start, end, held, place.capacity_bytes))
            start = end
        return shards


def _worst_ratio(shards: list[Shard]) -> Fraction:
    return max(Fraction(shard.bytes, shard.capacity_bytes) for shard in shards)


def _first(least: int, most: int, is_enough: Callable[[int], bool]) -> int | None:
    """The lowest count that is enough. It is likely near `least`, where trying is cheapest."""
    low, step = least, 1
    while low <= most:
        high = min(most, low + step - 1)
        if is_enough(high):
            return low + bisect_left(range(low, high), True, key=is_enough)
        low, step = high + 1, step * 2
    return None


def _scaled(capacities: list[int], ratio: Fraction) -> list[int]:
    numerator, denominator = ratio.numerator, ratio.denominator
    return [capacity * numerator // denominator for capacity in capacities]
