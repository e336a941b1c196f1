"""Unpacks columns and derives rates with numpy. Only `to_pandas()` can count on having that."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from runvitals.core.rates import CORES, RATES, TICK_NOISE, far_enough_apart
from runvitals.recording.differences import AnyColumn, Differences

Array = NDArray[Any]

_INT64 = "n" if struct.calcsize("n") == 8 else "q"  # the first packs large values twice as fast


def unpack_arrays(columns: Sequence[AnyColumn], length: int, ids: list[int]) -> list[Array]:
    """As `blocks.unpack_columns`."""
    whole = [each for each in columns if isinstance(each, Differences) and not each.unknown]
    sums = iter(_sums(whole, length))  # all at once, since a block's columns are short
    unpacked = [_unpack(column, length, sums) for column in columns]
    if not ids:
        return unpacked
    places = numpy.empty(length, int)
    places[as_array(ids).argsort(kind="stable")] = numpy.arange(length)
    return [each[places] for each in unpacked]


def _sums(columns: list[Differences], length: int) -> Array:
    """The running sums of each column's steps, times its unit, as one row for each column."""
    pack = struct.Struct(f"{length}{_INT64}").pack
    steps = numpy.frombuffer(b"".join([pack(*each.steps) for each in columns]), numpy.int64)
    units = numpy.array([each.unit for each in columns], numpy.int64)
    sums: Array = steps.reshape(len(columns), length).cumsum(axis=1)
    sums *= units[:, None]
    return sums


def _unpack(column: AnyColumn, length: int, sums: Iterator[Array]) -> Array:
    """Integers, unless a value is a float or unknown."""
    if not isinstance(column, Differences):
        if isinstance(column, list | tuple):
            return as_array(column)
        return numpy.full(length, numpy.nan if column is None else column)
    values: Array = _sums([column], len(column.steps))[0] if column.unknown else next(sums)
    if column.decimals:
        values = values / 10**column.decimals
    if column.unknown:
        known, values = values, numpy.full(length, numpy.nan)
        values[numpy.delete(numpy.arange(length), column.unknown)] = known
    return values


def as_array(values: Sequence[Any]) -> Array:
    """`struct` is several times quicker than numpy at this, and refuses a value of another type."""
    for code, kind in (_INT64, numpy.int64), ("d", numpy.float64):
        try:
            return numpy.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), kind)
        except struct.error:
            continue
    return numpy.array(values, float)


def array_rates(interval_seconds: float, columns: dict[str, Array]) -> dict[str, Array]:
    """The same rates as `Rates` gives, for a whole stream at once."""
    t = columns["elapsed_seconds"]
    places = numpy.array(far_enough_apart(t.tolist(), interval_seconds))
    now, before = places[1:], places[:-1]

    def rise(name: str) -> Array:
        rises = columns[name][now] - columns[name][before]
        return numpy.where(rises < 0, numpy.nan, rises)

    rates = {}
    for name, counter, per, is_in_cores in RATES:
        if (over := per or "elapsed_seconds") in columns and counter in columns:
            span = rise(over)
            rate = rise(counter) / numpy.where(span == 0, numpy.nan, span)
            if is_in_cores and CORES in columns:
                most = columns[CORES][now]
                capped = numpy.where(rate > most * TICK_NOISE, numpy.nan, most)
                rate = numpy.where(rate > most, capped, rate)
            rates[name] = numpy.full(len(t), numpy.nan)
            rates[name][now] = rate
    return rates
