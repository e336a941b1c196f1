"""A recording's series as pandas tables. A figure that is unknown is NaN."""

import struct
from typing import Any

from runvitals.core.errors import InputError
from runvitals.core.rates import CORES, RATES, TICK_NOISE, far_enough_apart
from runvitals.recording.differences import Column, Differences
from runvitals.recording.tables import COMMON, TABLES, Replay, SeriesTable

try:
    import numpy
    import pandas
    from numpy.typing import NDArray
except ImportError as error:
    raise ImportError("to_pandas() needs pandas: pip install pandas") from error

Array = NDArray[Any]

_UNKNOWN = numpy.array(numpy.nan)
_WHOLE_NUMBERS = ("attempt", "rank", "step", "pid", "index")


def dataframe(name: str, by_run: dict[int, list[Replay]]) -> pandas.DataFrame:
    """With several runs, the rows have a `run` too."""
    if (table := TABLES.get(name)) is None:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    streams = [(run, replay) for run, replays in by_run.items() for replay in replays]
    streams.sort(key=lambda each: (each[1].attempt, each[1].header.node))
    rows = _Rows(table)
    for run, replay in streams:
        rows.add(replay, run if len(by_run) > 1 else None)
    return rows.dataframe()


class _Columns:
    """They grow in place, so that no more than one is ever held twice."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.length = 0

    def extend(self, rows: int, new: dict[str, Array]) -> None:
        start, self.length = self.length, self.length + rows
        for name in self.arrays | new:
            values = new.get(name, _UNKNOWN)
            if (array := self.arrays.get(name)) is None:
                array = numpy.full(start, numpy.nan) if start else numpy.empty(0, values.dtype)
            elif array.dtype.kind == "i" and values.dtype.kind == "f":
                array = array.astype(float)
            array.resize(self.length, refcheck=False)
            array[start:] = values
            self.arrays[name] = array


class _Rows:
    """Many rows share a record or a subject, so until the end they hold only its number."""

    def __init__(self, table: SeriesTable) -> None:
        self._table = table
        self._times: list[float] = []
        self._facts: list[tuple[Any, ...]] = []
        self._labels: list[tuple[Any, ...]] = []
        self._columns = _Columns()

    def add(self, replay: Replay, run: int | None) -> None:
        own, subjects, sizes, elapsed = _Columns(), [], [], []
        first_time = len(self._times)
        for stretch in self._table.stretches(replay, _unpack_columns):
            own.extend(len(stretch.subjects), stretch.figures)
            subjects += stretch.subjects
            sizes += stretch.sizes
            elapsed += stretch.elapsed_seconds
            self._times += stretch.time
            self._facts += stretch.facts
        keys = _array(list(map(id, subjects)))
        if not len(kept := numpy.flatnonzero(keys != id(None))):
            return
        columns = own.arrays
        columns["elapsed_seconds"] = numpy.repeat(elapsed, sizes)
        columns["time"] = numpy.repeat(numpy.arange(first_time, len(self._times)), sizes)
        if len(kept) < len(subjects):
            columns = {name: each[kept] for name, each in columns.items()}
        _, places, numbers = numpy.unique(keys[kept], return_index=True, return_inverse=True)
        columns["node"] = len(self._labels) + numbers
        common, describe = (replay.attempt, replay.header.node), self._table.describe
        self._labels += [common + describe(subjects[place]) for place in kept[places].tolist()]
        if self._table is TABLES["samples"]:
            columns |= _rates(replay.header.interval_seconds, columns)
        if run:
            columns["run"] = numpy.full(len(kept), run)
        known = {name: each for name, each in columns.items() if not numpy.isnan(each).all()}
        self._columns.extend(len(kept), known)

    def dataframe(self) -> pandas.DataFrame:
        names = [*COMMON, *self._table.labels]
        if not self._columns.length:
            empty = _typed(pandas.DataFrame(index=range(0)).reindex(columns=names))
            return empty.assign(time=_as_time(empty["time"]))
        first_fact = len(names) - len(self._facts[0])
        labels = _typed(pandas.DataFrame(self._labels, columns=names[2:first_fact]))
        facts = _typed(pandas.DataFrame(self._facts, columns=names[first_fact:]))
        if self._table is TABLES["marks"]:  # a step lacks the phase, whereas a sample may have none
            facts["phase"] = [numpy.nan if each[-1] is None else each[-1] for each in self._facts]
        columns = self._columns.arrays
        records = columns.pop("time")
        first = {
            "time": _as_time(pandas.Series(self._times)).array.take(records),
            "elapsed_seconds": columns.pop("elapsed_seconds"),
            **labels.take(columns.pop("node")).reset_index(drop=True),
            **facts.take(records).reset_index(drop=True),
        }
        known = {name: columns[name] for name in self._table.figures if name in columns}
        return pandas.DataFrame(first | known | columns, copy=False)


def _typed(labels: pandas.DataFrame) -> pandas.DataFrame:
    return labels.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in labels})


def _as_time(seconds: "pandas.Series[float]") -> "pandas.Series[pandas.Timestamp]":
    return pandas.to_datetime(seconds, unit="s", utc=True).dt.round("ms")


def _unpack_columns(columns: list[Column], length: int, ids: list[int]) -> list[Array]:
    unpacked = [_unpack(column, length) for column in columns]
    if not ids:
        return unpacked
    places = numpy.empty(length, int)
    places[_array(ids).argsort(kind="stable")] = numpy.arange(length)
    return [each[places] for each in unpacked]


def _unpack(column: Column, length: int) -> Array:
    """Integers, unless a value is a float or unknown."""
    if isinstance(column, list):
        return _array(column)
    if not isinstance(column, Differences):
        return numpy.full(length, numpy.nan if column is None else column)
    values = _array(column.steps).cumsum()
    if column.unit > 1:
        values *= column.unit
    if column.decimals:
        values = values / 10**column.decimals
    if column.unknown:
        known, values = values, numpy.full(length, numpy.nan)
        values[numpy.delete(numpy.arange(length), column.unknown)] = known
    return values


def _array(values: list[Any]) -> Array:
    """`struct` is several times quicker than numpy at this, and refuses a value of another type."""
    try:
        return numpy.frombuffer(struct.Struct(f"{len(values)}q").pack(*values), numpy.int64)
    except struct.error:
        return numpy.array(values, float)


def _rates(interval_seconds: float, columns: dict[str, Array]) -> dict[str, Array]:
    """Those of `Rates`, for a whole stream at once."""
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
