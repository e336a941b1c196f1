"""A column of numbers in few digits, from which each comes back exactly, as an int or a float."""

import itertools
import math
import operator
from typing import Annotated, Any

import msgspec

from runvitals.recording.format import Number
from runvitals.recording.series import Whole

Values = list[Any]  # numbers, and None where one is unknown

_EXACT = 2**53  # a float holds every integer below this
_MOST_DECIMALS = 9
_encode = msgspec.json.Encoder().encode


class Differences(msgspec.Struct, omit_defaults=True):
    """Each known value is the sum of the `steps` so far, times `unit`, over 10 ** `decimals`."""

    steps: list[Whole]
    unit: Annotated[int, msgspec.Meta(ge=1, lt=_EXACT)] = 1
    decimals: Annotated[int, msgspec.Meta(ge=1, le=_MOST_DECIMALS)] | None = None  # of floats
    unknown: list[int] = []  # the indexes of the Nones

    def __post_init__(self) -> None:
        if self.unknown:
            edges = [-1, *self.unknown, len(self.steps) + len(self.unknown)]
            if not all(map(operator.lt, edges, edges[1:])):
                raise ValueError("its unknown values are out of place")

    def is_exact(self) -> bool:
        """Whether its sums are small enough for a reader that has only floats."""
        return sum(map(abs, self.steps)) * self.unit < _EXACT


Column = Differences | list[Number | None] | Number | None  # a lone value stands for all
AnyColumn = Column | tuple[Any, ...]  # as `zip` makes them of plain samples


def pack(values: Values) -> Column:
    first = values[0]
    # Their text is compared, since 1 equals 1.0, and 0.0 equals -0.0.
    if first == values[-1] and _encode(values) == _encode([first] * len(values)):
        return first  # type: ignore[no-any-return]
    known, unknown, decimals = values, [], None
    if type(None) in (types := set(map(type, values))):
        known = [value for value in values if value is not None]
        unknown = [place for place, value in enumerate(values) if value is None]
    if float in types:
        places = range(1, _MOST_DECIMALS + 1)
        decimals = next((n for n in places if all(round(x * 10**n) / 10**n == x for x in known)), 1)
        known = [round(value * 10**decimals) for value in known]
    unit = math.gcd(*known) or 1
    counts = [value // unit for value in known]
    packed = Differences(list(map(operator.sub, counts, [0, *counts])), unit, decimals, unknown)
    if packed.is_exact() and (not decimals or _encode(unpack(packed, 0)) == _encode(values)):
        return packed
    return values


def unpack(column: AnyColumn, length: int) -> Values:
    if not isinstance(column, Differences):
        return [*column] if isinstance(column, list | tuple) else [column] * length
    sums, unit = itertools.accumulate(column.steps), column.unit
    values: Values
    if column.decimals:
        scale = 10**column.decimals
        values = [each * unit / scale for each in sums] if unit > 1 else [x / scale for x in sums]
    else:
        values = [each * unit for each in sums] if unit > 1 else list(sums)
    if column.unknown:
        known, values = iter(values), []
        for place in column.unknown:
            values += *itertools.islice(known, place - len(values)), None
        values += known
    return values


def has_length(column: Column, length: int) -> bool:
    if isinstance(column, Differences):
        return len(column.steps) + len(column.unknown) == length
    return not isinstance(column, list) or len(column) == length
