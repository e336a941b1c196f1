"""Why layers do not fit as a pipeline, how much is missing, and what would fit."""

from bisect import bisect_left

from runvitals.core.units import counted, size
from runvitals.placement.packing import EXACT_PLACES, Layers
from runvitals.placement.plan import Place, Plan, label, largest_first


def refuse_pipeline(layers: Layers, places: list[Place], alone_bytes: int) -> Plan:
    """`alone_bytes` is the model's size in a single place, where tied weights need no copy."""
    usable = largest_first(places)[: len(layers.sizes)]
    capacities = [place.capacity_bytes for place in usable]
    offered, largest_layer = sum(capacities), max(layers.sizes)
    needed = layers.total if len(usable) > 1 else alone_bytes
    if not usable:
        return Plan.without_places("pipeline", needed)

    lacking = max(1, needed - offered)
    extra, where = _least_in_one(layers, capacities, lacking, alone_bytes - capacities[0])
    reason = f"it needs {size(needed)}, and {size(offered)} is offered"
    is_certain = layers.is_exact or offered < needed or largest_layer > capacities[0]
    if largest_layer > capacities[0] and len(usable) > 1:
        reason = f"no place holds its largest layer, of {size(largest_layer)}"
    elif offered >= needed:
        reason = f"{size(offered)} is offered, but its layers cannot be divided to fit"
    if not is_certain:
        reason += f"; beyond {EXACT_PLACES} places the search is not exhaustive"
    short = min(extra, lacking) if offered < needed else extra
    plan = Plan.refusal("pipeline", needed, short, reason, places)
    plan.exhaustive = is_certain

    plan.would_fit = [f"{_size_rounded_up(extra)} more on {label(usable[where])}"]
    each = bisect_left(range(extra), True, key=lambda n: layers.fit([c + n for c in capacities]))
    if each < extra:
        plan.would_fit.append(f"{_size_rounded_up(each)} more in each of {len(usable)} places")

    def overflows(count: int) -> bool:
        return not Layers(layers.sizes[:count], is_exhaustive=layers.is_exact).fit(capacities)

    if count := bisect_left(range(1, len(layers.sizes)), True, key=overflows):
        plan.would_fit.append(f"its first {counted(count, 'layer')}, of {len(layers.sizes)}")
    return plan


def _least_in_one(layers: Layers, capacities: list[int], low: int, least: int) -> tuple[int, int]:
    """The least extra memory on one of the largest places that makes it fit, and which place.

    Less than `low` is known to be too little, and `least` to be enough on the first place.
    """
    where = 0
    for index in range(min(len(capacities), EXACT_PLACES if layers.is_exact else 1)):

        def is_enough(extra: int, index: int = index) -> bool:
            return layers.fit([c + extra if i == index else c for i, c in enumerate(capacities)])

        if least > low and is_enough(least - 1):
            least, where = low + bisect_left(range(low, least), True, key=is_enough), index
    return least, where


def _size_rounded_up(count: int) -> str:
    """Advice that was rounded down would fall short."""
    unit = 1024 ** ((count.bit_length() - 1) // 10) if count else 1
    parts = 1 if unit == 1 or count >= 100 * unit else 10
    return size(-(-count * parts // unit) * unit / parts)
