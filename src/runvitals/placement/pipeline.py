"""Contiguous ranges of layers: on the fewest nodes, the fewest places, and then most evenly.

A larger place can stand in for a smaller one, so the best `n` places are always the `n` largest.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate

from runvitals.model.units import counted, size
from runvitals.placement.packing import EXACT_PLACES, Layers, Split
from runvitals.placement.plan import Place, Plan, Shard, new_plan, refusal

_INEXACT_PRECISION = Fraction(1, 500)


def plan_pipeline(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> Plan:
    """`tied_bytes` is in the first layer's size, and the last needs a copy if it is elsewhere."""
    needed = sum(sizes)
    largest = max(places, key=_capacity, default=None)
    if largest and largest.capacity_bytes >= needed:
        shard = Shard(largest.node, largest.device, 0, len(sizes), needed, largest.capacity_bytes)
        return new_plan("pipeline", needed, [shard], exhaustive=True)
    planner = _Planner(sizes, places, tied_bytes)
    if chosen := planner.fewest_places(places):
        shards = planner.balance(planner.on_fewer_nodes(chosen) or chosen)
        return new_plan("pipeline", planner.layers.total, shards, exhaustive=planner.is_exact)
    return planner.refuse(needed)


def pipeline_fits(sizes: Sequence[int], places: list[Place], tied_bytes: int = 0) -> bool:
    is_whole = max(map(_capacity, places), default=-1) >= sum(sizes)
    return is_whole or bool(_Planner(sizes, places, tied_bytes).fewest_places(places))


class _Planner:
    def __init__(self, sizes: Sequence[int], places: list[Place], tied_bytes: int) -> None:
        layers = self.layers = Layers([*sizes[:-1], sizes[-1] + tied_bytes])
        self._places = places
        self.is_exact = layers.is_regular or min(len(places), len(layers.sizes)) <= EXACT_PLACES

    def fewest_places(self, places: list[Place]) -> list[Place]:
        """In the order that they were given in; none if the layers do not fit."""
        largest = self._usable(places)
        capacities = list(map(_capacity, largest))
        least = bisect_left([*accumulate(capacities)], self.layers.total) + 1
        count = _first(least, len(largest), lambda n: bool(self._pack(capacities[:n])))
        chosen = set(largest[: count or 0])
        return [place for place in places if place in chosen]

    def on_fewer_nodes(self, chosen: list[Place]) -> list[Place]:
        """More GPUs in fewer machines are better: the network is the slow part."""
        nodes: dict[str, list[Place]] = {}
        for place in self._places:
            nodes.setdefault(place.node, []).append(place)
        if len(nodes) == len(self._places):
            return []
        usual = max(1, sorted(self.layers.sizes)[len(self.layers.sizes) // 2])

        def room(places: list[Place]) -> tuple[int, int]:
            return sum(_capacity(place) // usual for place in places), sum(map(_capacity, places))

        ranked = sorted(nodes.values(), key=room, reverse=True)

        def places_of(count: int) -> list[Place]:
            names = {places[0].node for places in ranked[:count]}
            return [place for place in self._places if place.node in names]

        fewer = len({place.node for place in chosen}) - 1
        count = _first(1, fewer, lambda n: self._fits(list(map(_capacity, places_of(n)))))
        return self.fewest_places(places_of(count)) if count else []

    def balance(self, places: list[Place]) -> list[Shard]:
        """Halves the range in which the smallest worst ratio lies, until none is smaller."""
        capacities = list(map(_capacity, places))
        split = self._pack(capacities) or []
        low, high = Fraction(self.layers.total, sum(capacities)), self._worst(split, capacities)
        while high - low > (0 if self.is_exact else _INEXACT_PRECISION):
            middle = (low + high) / 2
            if better := self._pack(_scaled(capacities, middle)):
                split = better
            else:
                low = middle
                below = [-share - 1 for share in _scaled(capacities, -high)]
                if not (better := self._pack(below) if self.is_exact else split):
                    break
                split = better
            high = self._worst(split, capacities)
        # People and programs expect GPU 0 to come before GPU 1.
        split = self.layers.in_this_order(_scaled(capacities, high)) or split
        return [
            Shard(places[index].node, places[index].device, start, end, held, capacities[index])
            for index, start, end, held in self._ranges(split)
        ]

    def refuse(self, alone_bytes: int) -> Plan:
        """`alone_bytes` is what the model takes in one place."""
        layers, usable = self.layers, self._usable(self._places)
        capacities = list(map(_capacity, usable))
        offered = sum(map(_capacity, self._places))
        needed = layers.total if len(usable) > 1 else alone_bytes
        if not usable:
            return refusal("pipeline", needed, needed, "no node has memory to offer", self._places)
        extra, where = self._least_extra(capacities, alone_bytes)
        if offered < needed:
            reason = f"it needs {size(needed)}, and {size(offered)} is offered"
        elif max(layers.sizes) > capacities[0]:
            reason = f"no place holds its largest layer, of {size(max(layers.sizes))}"
        else:
            reason = f"{size(offered)} is offered, but its layers cannot be divided to fit"
        short = min(extra, needed - offered) if offered < needed else extra
        plan = refusal("pipeline", needed, short, reason, self._places)
        plan.exhaustive = self.is_exact or offered < needed or max(layers.sizes) > capacities[0]
        if not plan.exhaustive:
            plan.reason = f"{reason}; beyond {EXACT_PLACES} places the search is not exhaustive"
        plan.would_fit = [f"{size(extra)} more on {label(usable[where])}"]

        def overflows(count: int) -> bool:
            return not Layers(layers.sizes[:count]).pack(capacities, is_exact=self.is_exact)

        if count := bisect_left(range(1, len(layers.sizes)), True, key=overflows):
            plan.would_fit.append(f"its first {counted(count, 'layer')}, of {len(layers.sizes)}")
        return plan

    def _least_extra(self, capacities: list[int], alone_bytes: int) -> tuple[int, int]:
        """The least that would do if one of the largest places had it, and which."""
        least, where = alone_bytes - capacities[0], 0
        lacking = max(1, self.layers.total - sum(capacities))
        for index in range(min(len(capacities), EXACT_PLACES if self.is_exact else 1)):

            def does(extra: int, index: int = index) -> bool:
                more = [*capacities[:index], capacities[index] + extra, *capacities[index + 1 :]]
                return bool(self._pack(more))

            if least > lacking and does(least - 1):
                least, where = lacking + bisect_left(range(lacking, least), True, key=does), index
        return least, where

    def _usable(self, places: list[Place]) -> list[Place]:
        """Largest first. Each needs a layer to hold."""
        largest = sorted(places, key=_capacity, reverse=True)[: len(self.layers.sizes)]
        return [place for place in largest if place.capacity_bytes > 0]

    def _fits(self, capacities: list[int]) -> bool:
        return bool(self._pack(sorted(capacities, reverse=True)[: len(self.layers.sizes)]))

    def _pack(self, capacities: list[int]) -> Split | None:
        return self.layers.pack(capacities, is_exact=self.is_exact)

    def _ranges(self, split: Split) -> list[tuple[int, int, int, int]]:
        starts, sums = [0, *(end for _, end in split)], self.layers.sums
        return [
            (index, start, end, sums[end] - sums[start])
            for (index, end), start in zip(split, starts, strict=False)
        ]

    def _worst(self, split: Split, capacities: list[int]) -> Fraction:
        return max(Fraction(held, capacities[index]) for index, _, _, held in self._ranges(split))


def label(place: Place | Shard) -> str:
    return place.node if place.device == "cpu" else f"{place.node} {place.device}"


def _first(least: int, most: int, does: Callable[[int], bool]) -> int | None:
    """The first count that does. It is likely near the least, where trying is cheapest."""
    low, step = least, 1
    while low <= most:
        high = min(most, low + step - 1)
        if does(high):
            return low + bisect_left(range(low, high), True, key=does)
        low, step = high + 1, step * 2
    return None


def _scaled(capacities: list[int], ratio: Fraction) -> list[int]:
    numerator, denominator = ratio.numerator, ratio.denominator
    return [capacity * numerator // denominator for capacity in capacities]


def _capacity(place: Place) -> int:
    return place.capacity_bytes
