"""`runvitals.place()`, for layers and nodes whose sizes the caller knows."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.placement.capacity import no_room
from runvitals.placement.pipeline import plan_pipeline
from runvitals.placement.plan import Excluded, Place, Plan
from runvitals.placement.shape import MOST_LAYERS


def place(
    layer_bytes: Iterable[float], node_bytes: Mapping[str, float | None], reserve_bytes: float = 0
) -> Plan:
    """Give contiguous layers to the fewest nodes, and then as evenly as their memory allows.

    `node_bytes` has what is free on each node, or None where that is unknown. `reserve_bytes` is
    kept free on each.
    """
    if not isinstance(layer_bytes, Iterable) or isinstance(layer_bytes, str | bytes | Mapping):
        raise InputError(f"layer_bytes is a list of sizes, not {layer_bytes!r:.60}")
    if not isinstance(node_bytes, Mapping):
        raise InputError(f"node_bytes is a dict of names and sizes, not {node_bytes!r:.60}")
    layers = enumerate(islice(layer_bytes, MOST_LAYERS + 1))
    sizes = [math.ceil(_checked(value, f"layer {number}")) for number, value in layers]
    if not 1 <= len(sizes) <= MOST_LAYERS:
        raise InputError(f"a model has from 1 to {MOST_LAYERS} layers")
    reserve = math.ceil(_checked(reserve_bytes, "the reserve"))
    places, excluded = [], []
    for name, value in node_bytes.items():
        if value is None or value != value:
            excluded.append(Excluded(name, "its free memory is unknown"))
        elif (free := math.floor(_checked(value, f"node {name!r}"))) > reserve:
            places.append(Place(name, "cpu", free - reserve))
        else:
            excluded.append(Excluded(name, no_room(free, reserve)))
    plan = plan_pipeline(sizes, places)
    plan.excluded = excluded
    return plan


def _checked(value: Any, what: str) -> Any:
    try:
        if not isinstance(value, bool) and 0 <= value <= MOST_BYTES:
            return value
    except (TypeError, ValueError):  # `suppress` would add a third to a plan for 1,000 nodes
        pass
    raise InputError(f"the size of {what} is a number of bytes, not {value!r:.60}")
