"""A recording's series as pandas tables. A figure that is unknown is NaN."""

from typing import Any

from runvitals.core.catalogue import METRICS
from runvitals.core.errors import InputError
from runvitals.core.rates import CORES, TICK_NOISE, far_enough_apart
from runvitals.recording.differences import Column, Differences
from runvitals.recording.tables import COMMON, TABLES, Replay, SeriesTable

try:
    import numpy
    import pandas
    from numpy.typing import NDArray
except ImportError as error:
    raise ImportError("to_pandas() needs pandas: pip install pandas") from error

Array = NDArray[Any]
Piece = tuple[int, dict[str, Array]]  # a number of rows, and their columns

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


class _Rows:
    """Many rows share a time or labels, so until the end they hold only the number of those."""

    def __init__(self, table: SeriesTable) -> None:
        self._table = table
        self._times: list[float] = []
        self._labels: list[tuple[Any, ...]] = []
        self._pieces: list[Piece] = []

    def add(self, replay: Replay, run: int | None) -> None:
        pieces, subjects, sizes, elapsed = [], [], [], []
        first_time, first_label = len(self._times), len(self._labels)
        for stretch in self._table.stretches(replay, _unpack_columns):
            pieces.append((len(stretch.subjects), stretch.figures))
            subjects += stretch.subjects
            sizes += stretch.sizes
            elapsed += stretch.elapsed_seconds
            self._times += stretch.time
        if not (kept := [place for place, each in enumerate(subjects) if each is not None]):
            return
        columns = _join(pieces)
        columns["elapsed_seconds"] = numpy.repeat(elapsed, sizes)
        columns["time"] = numpy.repeat(numpy.arange(first_time, len(self._times)), sizes)
        if len(kept) < len(subjects):
            columns = {name: each[kept] for name, each in columns.items()}
            subjects = [subjects[place] for place in kept]
        numbers, _ = pandas.factorize(numpy.fromiter(map(id, subjects), numpy.uint64))
        columns["node"] = numbers + first_label
        common, describe = (replay.attempt, replay.header.node), self._table.describe
        places = numpy.unique(numbers, return_index=True)[1].tolist()
        self._labels += [common + describe(subjects[place]) for place in places]
        if self._table is TABLES["samples"]:
            columns |= _rates(replay.header.interval_seconds, columns)
        if run:
            columns["run"] = numpy.full(len(subjects), run)
        known = {name: each for name, each in columns.items() if not numpy.isnan(each).all()}
        self._pieces.append((len(subjects), known))

    def dataframe(self) -> pandas.DataFrame:
        names = [*COMMON, *self._table.labels]
        whole_numbers = {name: "Int64" for name in _WHOLE_NUMBERS if name in names}
        if not self._pieces:
            empty = pandas.DataFrame().reindex(columns=names).astype(whole_numbers)
            return empty.assign(time=_as_time(empty["time"]))
        labels = pandas.DataFrame(self._labels, columns=names[2:]).astype(whole_numbers)
        if self._table is TABLES["marks"]:  # a step lacks the phase, whereas a sample may have none
            labels["phase"] = [numpy.nan if each[-1] is None else each[-1] for each in self._labels]
        columns = _join(self._pieces)
        first = {
            "time": _as_time(pandas.Series(self._times)).array.take(columns.pop("time")),
            "elapsed_seconds": columns.pop("elapsed_seconds"),
            **labels.take(columns.pop("node")).reset_index(drop=True),
        }
        known = {name: columns[name] for name in self._table.figures if name in columns}
        return pandas.DataFrame(first | known | columns, copy=False)


def _as_time(seconds: "pandas.Series[float]") -> "pandas.Series[pandas.Timestamp]":
    return pandas.to_datetime(seconds, unit="s", utc=True).dt.round("ms")


def _join(pieces: list[Piece]) -> dict[str, Array]:
    """Each column leaves the pieces as it is joined, so that only one is held twice."""
    names = dict.fromkeys(name for _, columns in pieces for name in columns)
    return {
        name: numpy.concatenate(
            [each.pop(name) if name in each else numpy.full(n, numpy.nan) for n, each in pieces]
        )
        for name in names
    }


def _unpack_columns(columns: list[Column], length: int, ids: list[int]) -> list[Array]:
    unpacked = [_unpack(column, length) for column in columns]
    if not ids:
        return unpacked
    places = numpy.argsort(numpy.argsort(ids, kind="stable"))
    return [each[places] for each in unpacked]


def _unpack(column: Column, length: int) -> Array:
    """Integers, unless a value is a float or unknown."""
    if isinstance(column, list):
        values = numpy.array(column)
        return values.astype(float) if values.dtype == object else values
    if not isinstance(column, Differences):
        return numpy.full(length, numpy.nan if column is None else column)
    values = numpy.fromiter(column.steps, numpy.int64, len(column.steps)).cumsum() * column.unit
    if column.decimals:
        values = values / 10**column.decimals
    if column.unknown:
        known, values = values, numpy.full(length, numpy.nan)
        values[numpy.delete(numpy.arange(length), column.unknown)] = known
    return values


def _rates(interval_seconds: float, columns: dict[str, Array]) -> dict[str, Array]:
    """Those of `Rates`, for a whole stream at once."""
    t = columns["elapsed_seconds"]
    places = numpy.array(far_enough_apart(t.tolist(), interval_seconds))
    now, before = places[1:], places[:-1]

    def rise(name: str) -> Array:
        rises = columns[name][now] - columns[name][before]
        return numpy.where(rises < 0, numpy.nan, rises)

    rates = {}
    for name, metric in METRICS.items():
        if (over := metric.per or "elapsed_seconds") in columns and metric.rate_of in columns:
            span = rise(over)
            rate = rise(metric.rate_of) / numpy.where(span == 0, numpy.nan, span)
            if name.endswith("_cores") and CORES in columns:
                most = columns[CORES][now]
                capped = numpy.where(rate > most * TICK_NOISE, numpy.nan, most)
                rate = numpy.where(rate > most, capped, rate)
            rates[name] = numpy.full(len(t), numpy.nan)
            rates[name][now] = rate
    return rates
