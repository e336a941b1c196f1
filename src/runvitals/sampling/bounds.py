"""A figure that is known only to lie between two others."""

from typing import NamedTuple


class Bounds(NamedTuple):
    lower: int
    value: int
    upper: int

    def within(self, low: int, high: int) -> "Bounds":
        return Bounds(*(within(each, low, high) for each in self))


def within(value: int, low: int, high: int) -> int:
    value = value if value > low else low  # `min` and `max` take several times as long
    return value if value < high else high
