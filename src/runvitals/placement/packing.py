"""Whether contiguous layers fit into given capacities in some order, and how."""

import heapq
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

EXACT_PLACES = 12
_EFFORT = 400  # with more places than that, this bounds how many partial plans are kept

# For each shard in order, the index of its capacity and the layer at which it ends.
Split = list[tuple[int, int]]
# By unused capacities: the bytes to spare, the next layer, and each shard's capacity and end.
_Plans = dict[tuple[int, ...], tuple[int, int, tuple[tuple[int, int], ...]]]


class Layers:
    def __init__(self, sizes: Sequence[int], *, is_exhaustive: bool) -> None:
        self.sizes = sizes
        self.sums = [0, *itertools.accumulate(sizes)]
        self.total = self.sums[-1]
        # As in most models: equal, but for the embeddings in the first and the head in the last.
        self.is_regular = len(set(sizes[1:-1])) == 1 and sizes[1] > 0
        self.is_exact = is_exhaustive or self.is_regular  # regular layers need no search
        self._largest_from = [*itertools.accumulate(reversed(sizes), max)][::-1]

    def reach(self, start: int, capacity: int) -> int:
        """The layer before which a shard must end, if it begins at `start`."""
        return bisect_right(self.sums, self.sums[start] + capacity) - 1

    def fit(self, capacities: list[int]) -> bool:
        return bool(self.pack(capacities))

    def pack(self, capacities: list[int]) -> Split | None:
        largest = max(capacities, default=-1)
        if sum(capacities) < self.total or largest < self._largest_from[0]:
            return None
        if largest >= self.total:
            return [(capacities.index(largest), len(self.sizes))]
        if self.is_regular:
            return self._pack_regular(capacities, range(len(capacities)))
        return self._search(capacities)

    def in_order(self, capacities: list[int], order: Iterable[int]) -> Split | None:
        """Fills the places one after another. `order` has their indices."""
        split, start = [], 0
        for index in order:
            if (end := self.reach(start, capacities[index])) > start:
                split.append((index, start := end))
        return split if start == len(self.sizes) else None

    def pack_together(self, capacities: list[int], nodes: list[int]) -> Split | None:
        """Keeps each node's places in a row. `nodes` has each place's node, in rising order."""
        if self.is_regular:
            return self._pack_regular(capacities, nodes)
        starts = (i for i, node in enumerate(nodes) if not i or node != nodes[i - 1])
        rotations = ([*range(start, len(nodes)), *range(start)] for start in starts)
        orders = (each for order in rotations for each in (order, order[::-1]))
        return next(filter(None, (self.in_order(capacities, each) for each in orders)), None)

    def _pack_regular(self, capacities: list[int], nodes: Sequence[int]) -> Split | None:
        """Only the choice of the first and last place matters. They must be on different nodes."""
        each, indices = self.sizes[1], range(len(capacities))

        def best_for(size: int) -> list[int]:
            able = (index for index in indices if capacities[index] >= size)
            ranked = sorted(
                able, key=lambda i: capacities[i] // each - (capacities[i] - size) // each
            )
            return [*ranked[:1], *[i for i in ranked if nodes[i] != nodes[ranked[0]]][:1]]

        for first, last in itertools.product(best_for(self.sizes[0]), best_for(self.sizes[-1])):
            ends = nodes[first], nodes[last]
            order = sorted(
                indices,
                key=lambda i: (nodes[i] != ends[0], i != first, nodes[i] == ends[1], i == last),
            )
            if ends[0] != ends[1] and (split := self.in_order(capacities, order)):
                return split
        return None

    def _search(self, capacities: list[int]) -> Split | None:
        """Adds a shard at a time. For each set of unused capacities, the farthest reach is best."""
        plans: _Plans = {tuple(sorted(capacities)): (sum(capacities) - self.total, 0, ())}
        width = max(1, _EFFORT // len(capacities) ** 2)
        while plans:
            longer: _Plans = {}
            for unused, (slack, start, path) in plans.items():
                base = self.sums[start]
                at = bisect_left(unused, self.sizes[start])
                while at < len(unused):
                    capacity = unused[at]
                    if (end := self.reach(start, capacity)) == len(self.sizes):
                        return _by_index([*path, (capacity, end)], capacities)
                    left = slack - (capacity - (self.sums[end] - base))
                    if left >= 0 and (rest := unused[:at] + unused[at + 1 :]):
                        is_viable = rest[-1] >= self._largest_from[end]
                        if is_viable and (rest not in longer or longer[rest][1] < end):
                            longer[rest] = left, end, (*path, (capacity, end))
                    # Of those that reach equally far, the smallest leaves the most.
                    at = bisect_left(unused, self.sums[end + 1] - base, at + 1)
            plans = longer
            if not self.is_exact:
                plans = dict(heapq.nlargest(width, longer.items(), key=lambda plan: plan[1][0]))
        return None


def _by_index(path: list[tuple[int, int]], capacities: list[int]) -> Split:
    indices: dict[int, list[int]] = {}
    for index, capacity in reversed(list(enumerate(capacities))):
        indices.setdefault(capacity, []).append(index)
    return [(indices[capacity].pop(), end) for capacity, end in path]
