"""How a figure is spread over many nodes, and the nodes that stand out."""

import statistics
from collections.abc import Callable, Sequence

from runvitals.views.alike import are_near

_NAMED = 3
_FENCE = 3  # times the width of the middle half, beyond which Tukey calls a value far out


def range_text(least: str, median: str, most: str) -> str:
    return least + f" to {most}, median {median}" * (least != most)


def spread_lines(
    what: str,
    figures: Sequence[tuple[str, float | None]],
    show: Callable[[float], str],
    slack: float,
) -> list[str]:
    """The range and the outliers of (node, value) pairs. An outlier differs by over `slack`."""
    known = [(node, value) for node, value in figures if value is not None]
    if not (values := sorted(value for _, value in known)):
        return []
    median = statistics.median(values)
    unknown = len(figures) - len(known)
    text = f"{what} {range_text(show(values[0]), show(median), show(values[-1]))}"
    low, high = values[len(values) // 4], values[-1 - len(values) // 4]
    reach = (high - low) * _FENCE
    odd: dict[str, float] = {}
    for node, value in sorted(known, key=lambda each: -abs(each[1] - median)):
        if not low - reach <= value <= high + reach and not are_near([value], [median], slack):
            odd.setdefault(node, value)
    named = some([f"{node} ({show(value)})" for node, value in odd.items()])
    return [
        text + f"; unknown for {unknown}" * bool(unknown),
        *[f"  outliers: {named}"] * bool(odd),
    ]


def some(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more} more" * (more > 0)
