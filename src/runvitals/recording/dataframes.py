"""A recording's series as pandas tables. A figure that is unknown is NaN."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from runvitals.core.errors import InputError
from runvitals.recording.tables import COMMON, TABLES, Replay, SeriesTable

try:
    import numpy
    import pandas

    from runvitals.recording.arrays import Array, array_rates, as_array, unpack_arrays
except ImportError as error:
    raise ImportError("to_pandas() needs pandas: pip install pandas") from error

_ROWS_AT_ONCE = 4096  # a call into numpy costs more than copying a short stretch
_WHOLE_NUMBERS = ("attempt", "rank", "step", "pid", "index")


def dataframe(name: str, replays: Iterable[tuple[Replay, int]], samples: int) -> pandas.DataFrame:
    """Each replay comes with the `run` for its rows, or 0 if they are to have none.

    `samples` is how many they are expected to have in all.
    """
    if (table := TABLES.get(name)) is None:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    rows = _Rows(table, samples * (name == "samples"))
    for replay, run in replays:
        rows.add(replay, run)
    return rows.dataframe()


class _Columns:
    """Arrays that grow: up to eightfold towards the `expected` rows, and then by a quarter.

    They are copied one at a time, so growing takes little extra memory.
    """

    def __init__(self, expected: int = 0) -> None:
        self._expected = expected
        self._arrays: dict[str, Array] = {}
        self._waiting: list[tuple[int, dict[str, Array]]] = []
        self.length = self._stored = 0

    def extend(self, rows: int, new: dict[str, Array]) -> None:
        self._waiting.append((rows, new))
        self.length += rows
        if self.length - self._stored >= _ROWS_AT_ONCE:
            leap = min(self._expected, self.length * 8)
            self._store(room=leap if leap >= self.length else self.length * 5 // 4)

    def arrays(self) -> dict[str, Array]:
        self._store(room=self.length)
        for array in self._arrays.values():
            array.resize(self.length, refcheck=False)
        return self._arrays

    def _store(self, room: int) -> None:
        start, waiting = self._stored, self._waiting
        self._stored, self._waiting = self.length, []
        names = itertools.chain(self._arrays, *(new for _, new in waiting))
        for name in dict.fromkeys(names) if waiting else ():
            pieces = [new[name] if name in new else _unknown(rows) for rows, new in waiting]
            values = numpy.concatenate(pieces)
            if (array := self._arrays.get(name)) is None:
                array = _unknown(start) if start else values[:0]
            if len(array) < self.length or (values.dtype.kind, array.dtype.kind) == ("f", "i"):
                old, array = array, numpy.empty(room, numpy.result_type(array, values))
                array[:start] = old[:start]
                self._arrays[name] = array
            array[start : self.length] = values


def _unknown(rows: int) -> Array:
    return numpy.full(rows, numpy.nan)


class _Rows:
    """Gathers a table's rows.

    Many share a record or a subject. So until `dataframe()`, the column "time" holds the index of
    a row's record, and "node" that of its labels.
    """

    def __init__(self, table: SeriesTable, expected: int) -> None:
        self._table = table
        self._times: list[float] = []
        self._facts: defaultdict[int, list[Any]] = defaultdict(list)
        self._labels: list[tuple[Any, ...]] = []
        self._columns = _Columns(expected)

    def add(self, replay: Replay, run: int) -> None:
        own, subjects, sizes, elapsed = _Columns(), [], [], []
        first_time = len(self._times)
        for stretch in self._table.stretches(replay, unpack_arrays):
            own.extend(len(stretch.subjects), stretch.figures)
            subjects += stretch.subjects
            sizes += stretch.sizes
            elapsed += stretch.elapsed_seconds
            self._times += stretch.time
            for number, column in enumerate(stretch.facts):
                self._facts[number] += column
        keys = as_array(list(map(id, subjects)))
        if not len(kept := numpy.flatnonzero(keys != id(None))):
            return
        columns = own.arrays()
        columns["elapsed_seconds"] = as_array(elapsed).repeat(repeats := as_array(sizes))
        columns["time"] = numpy.arange(first_time, len(self._times)).repeat(repeats)
        if len(kept) < len(subjects):
            columns = {name: each[kept] for name, each in columns.items()}
        _, places, numbers = numpy.unique(keys[kept], return_index=True, return_inverse=True)
        columns["node"] = len(self._labels) + numbers
        common, describe = (replay.attempt, replay.header.node), self._table.describe
        self._labels += [common + describe(subjects[place]) for place in kept[places].tolist()]
        if self._table is TABLES["samples"]:
            columns |= array_rates(replay.header.interval_seconds, columns)
        if run:
            columns["run"] = numpy.full(len(kept), run)
        known = {name: each for name, each in columns.items() if not numpy.isnan(each).all()}
        self._columns.extend(len(kept), known)

    def dataframe(self) -> pandas.DataFrame:
        names = [*COMMON, *self._table.labels]
        if not self._columns.length:
            empty = _typed(pandas.DataFrame(index=range(0)).reindex(columns=names))
            return empty.assign(time=_as_time(empty["time"]))
        first_fact = len(names) - len(self._facts)
        labels = _typed(pandas.DataFrame(self._labels, columns=names[2:first_fact]))
        by_name: dict[str, Any] = dict(zip(names[first_fact:], self._facts.values(), strict=True))
        by_name |= {name: as_array(by_name[name]) for name in _WHOLE_NUMBERS if name in by_name}
        facts = _typed(pandas.DataFrame(by_name, index=range(len(self._times))))
        if self._table is TABLES["marks"]:  # a step lacks the phase, whereas a sample may have none
            facts["phase"] = [numpy.nan if each is None else each for each in by_name["phase"]]
        columns = self._columns.arrays()
        records = columns.pop("time")
        first = {
            "time": _as_time(pandas.Series(as_array(self._times))).array.take(records),
            "elapsed_seconds": columns.pop("elapsed_seconds"),
            **_taken(labels, columns.pop("node")),
            **_taken(facts, records),
        }
        known = {name: columns[name] for name in self._table.figures if name in columns}
        return pandas.DataFrame(first | known | columns, copy=False)


def _taken(table: pandas.DataFrame, rows: Array) -> dict[str, Any]:
    """A column at a time, since pandas 2 would copy them all again to number the rows."""
    return {name: table[name].array.take(rows) for name in table.columns}


def _typed(labels: pandas.DataFrame) -> pandas.DataFrame:
    return labels.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in labels})


def _as_time(seconds: "pandas.Series[float]") -> "pandas.Series[pandas.Timestamp]":
    return pandas.to_datetime(seconds, unit="s", utc=True).dt.round("ms")
