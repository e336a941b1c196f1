"""What a program holds in memory when it runs a model. Each engine answers for itself."""

import math
from collections.abc import Callable
from typing import NamedTuple

from runvitals.placement.shape import LayerCache, Shape

WEIGHTS, CACHE, WORKING = "weights", "cache", "working memory"
IN_HOST_MEMORY = ("cpu", "mps")  # the kinds of device that have no memory of their own
LOGITS_COPIES = 4  # sampling sorts them
# Bytes for each cached value, with its share of the scales.
CACHE_TYPES = {"fp8": 1, "q8": 34 / 32, "q4": 18 / 32}


class Workload(NamedTuple):
    context: int = 0  # tokens in each sequence; 0 if only the weights are asked about
    batch: int = 1
    cache_type: str | None = None  # of CACHE_TYPES, or None for the engine's default
    device: str = "cpu"  # the kind of the places, such as `cuda` or `mps`
    is_one_host: bool = False  # whether all the places are on one node
    prefill_chunk: int | None = None  # tokens of a prompt that Transformers reads at a time


class Part(NamedTuple):
    """Memory that goes where its layers go."""

    name: str  # JSON counts whatever is not WEIGHTS or CACHE as working memory
    layers: list[int]
    most_ways: int | None = None  # a tensor plan over more places than this copies it

    def share(self, places: int) -> int:
        """The bytes in each place of a tensor plan."""
        return -(-sum(self.layers) // min(places, self.most_ways or places))


class Footprint(NamedTuple):
    parts: list[Part]
    working_bytes: int = 0  # in each place, whichever layers it has
    tied_bytes: int = 0  # in the first layer, and copied to the last if that is elsewhere
    host_bytes: int = 0  # what stays in the RAM of a GPU's host, and is in no part
    heads: int | None = None  # a tensor plan must divide them
    notes: tuple[str, ...] = ()

    @property
    def sizes(self) -> list[int]:
        return [sum(layer) for layer in zip(*(part.layers for part in self.parts), strict=True)]

    def share(self, places: int) -> int:
        """The bytes in each place of a tensor plan."""
        return sum(part.share(places) for part in self.parts) + self.working_bytes


class Engine(NamedTuple):
    name: str  # as the text shows it
    footprint: Callable[[Shape, Workload], Footprint]
    cache_types: tuple[str, ...] = ()  # in the order in which to advise them
    takes_one_share: bool = False  # of each GPU's whole memory, the same on all


def quantised(layer: LayerCache, shape: Shape, workload: Workload) -> LayerCache:
    if not workload.cache_type:
        return layer
    values = layer.token_bytes / shape.activations.value_bytes
    return layer._replace(token_bytes=math.ceil(values * CACHE_TYPES[workload.cache_type]))


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def as_stored(shape: Shape, workload: Workload) -> Footprint:
    """The weights at their stored size, and a cache of the whole context."""
    cache = [each.size(workload.context) * workload.batch for each in shape.cache]
    parts = [Part(WEIGHTS, shape.weights), *[Part(CACHE, cache, shape.kv_heads)] * bool(cache)]
    return Footprint(parts, tied_bytes=shape.tied_bytes, heads=shape.heads)
