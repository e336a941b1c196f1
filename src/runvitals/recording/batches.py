"""Reads a stream by columns, which is many times quicker than by frames."""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.rates import ColumnRates
from runvitals.recording.blocks import EVERY_KIND, Entry, unpack_columns
from runvitals.recording.differences import unpack
from runvitals.recording.format import Columns, DeviceRows, Header, Record, Rows, SampleRecord
from runvitals.recording.frames import Context
from runvitals.recording.reader import FileReader

Column = list[Any]  # a value for each sample, or None where it is unknown

_MOST_SAMPLES = 512


class Batch(NamedTuple):
    """A run of samples. The last of a stream has none, but only what came after them."""

    t: list[float]
    metrics: dict[str, Column]  # with their rates
    others: list[tuple[int, Record]]  # each with the index of the sample that comes after it


def batches(header: Header, paths: Iterable[str], wanted: Collection[str]) -> Iterator[Batch]:
    """The figures of samples, processes and devices that are not `wanted` may be left out."""
    rates = ColumnRates(header.interval_seconds, wanted)
    for names, samples, others in _runs(paths, wanted):
        t = [each.t for each in samples]
        metrics = _metrics(names, samples, rates.needed) if samples else {}
        yield Batch(t, metrics | rates.update(t, metrics), others)


def _runs(
    paths: Iterable[str], wanted: Collection[str]
) -> Iterator[tuple[list[str], list[Any], list[tuple[int, Record]]]]:
    """The names of the metrics; samples, which are plain or of one table; and the other records."""
    names: list[str] = []  # they only ever grow
    samples: list[Any] = []
    others: list[tuple[int, Record]] = []
    table = None
    for record in itertools.chain.from_iterable(map(_records, paths)):
        its_table = record.table if isinstance(record, Entry) else None
        if its_table.of == "sample" if its_table else isinstance(record, SampleRecord):
            if samples and (its_table is not table or len(samples) >= _MOST_SAMPLES):
                later: list[tuple[int, Record]] = [(0, x) for n, x in others if n == len(samples)]
                yield names, samples, others[: len(others) - len(later)]
                samples, others = [], later
            samples.append(record)
            table = its_table
            continue
        if isinstance(record, Entry):
            record = _rows(record, wanted)
        elif isinstance(record, (Columns, Context)):
            names = record.names if isinstance(record, Columns) else record.columns
        others.append((len(samples), record))
    yield names, samples, [each for each in others if each[0] < len(samples)]
    yield names, [], [(0, record) for index, record in others if index == len(samples)]


def _records(path: str) -> Iterator[Record]:
    with contextlib.suppress(FileNotFoundError):  # old parts may be deleted at any time
        yield from FileReader(path, only=EVERY_KIND).records()


def _metrics(names: list[str], samples: list[Any], wanted: Collection[str]) -> dict[str, Column]:
    if isinstance(first := samples[0], SampleRecord):
        rows = itertools.zip_longest(*[each.values for each in samples])
        return {name: [*each] for name, each in zip(names, rows, strict=False) if name in wanted}
    length, own = len(first.table.t), slice(first.start, first.start + len(samples))
    columns = zip(names, first.table.columns, strict=False)
    return {name: unpack(each, length)[own] for name, each in columns if name in wanted}


def _rows(entry: Entry, wanted: Collection[str]) -> Record:
    table = entry.table
    if table.unpacked is None:
        columns = {n: c for n, c in zip(table.names, table.columns, strict=True) if n in wanted}
        unpacked = unpack_columns([*columns.values()], len(table.ids), table.ids)
        table.unpacked = list(zip(columns, unpacked, strict=True))
    own = slice(entry.start, entry.start + len(entry.ids))
    kind = Rows if table.of == "rows" else DeviceRows
    return kind(entry.t, entry.ids, {name: values[own] for name, values in table.unpacked})
