"""A figure that is known only to lie between two others."""

from typing import NamedTuple, TypeVar

_Number = TypeVar("_Number", int, float)


class Bounds(NamedTuple):
    lower: int
    value: int
    upper: int

    def within(self, low: int, high: int) -> "Bounds":
        lower, value, upper = self
        return Bounds(within(lower, low, high), within(value, low, high), within(upper, low, high))


def within(value: _Number, low: _Number, high: _Number) -> _Number:
    value = value if value > low else low  # `min` and `max` take several times as long
    return value if value < high else high
