"""Finds the processes, nodes and devices that are alike, so that a summary shows them once."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")

SPREAD, SPREAD_BYTES = 0.2, 16 << 20


def fold(
    items: Iterable[T],
    kind: Callable[[T], Hashable],
    sizes: Callable[[T], Iterable[int | None]],
    levels: Callable[[T], Iterable[float | None]] = lambda _: (),
) -> list[list[T]]:
    """Groups the items of one `kind` whose figures are near those of the group's first item.

    `sizes` gives an item's figures in bytes, and `levels` its others, such as cores.
    """
    groups: list[list[T]] = []
    by_kind: dict[Hashable, list[list[T]]] = {}
    for item in items:
        candidates = by_kind.setdefault(kind(item), [])
        for group in candidates:
            if are_near(sizes(item), sizes(group[0]), SPREAD_BYTES) and are_near(
                levels(item), levels(group[0]), SPREAD
            ):
                group.append(item)
                break
        else:
            candidates.append(group := [item])
            groups.append(group)
    return groups


def highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def are_near(ours: Iterable[float | None], theirs: Iterable[float | None], slack: float) -> bool:
    """Whether each pair is within `slack` or `SPREAD`. A pair with an unknown figure is near."""
    pairs = ((a, b) for a, b in zip(ours, theirs, strict=True) if a is not None and b is not None)
    return all(abs(a - b) <= max(slack, max(a, b) * SPREAD) for a, b in pairs)
