"""Reads a stream by columns, which is many times quicker than by frames."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.rates import ColumnRates
from runvitals.recording.blocks import Entry, Wanted, unpack_columns
from runvitals.recording.differences import unpack
from runvitals.recording.events import Step
from runvitals.recording.format import (
    Cache,
    Columns,
    DeviceRows,
    Header,
    Record,
    Rows,
    SampleRecord,
)
from runvitals.recording.frames import Context
from runvitals.recording.reader import read_records

Column = list[Any]  # a value for each sample, or None where it is unknown

_MOST_SAMPLES = 512


class Batch(NamedTuple):
    """A run of samples. The last of a stream has none, but only what came after them."""

    t: list[float]
    metrics: dict[str, Column]  # with their rates, and the latest `step`
    others: list[tuple[int, Record]]  # each with the index of the sample that comes after it


ReadAhead = Callable[[Callable[[str], Any], list[str]], Iterable[Any]]


def batches(
    header: Header, paths: list[str], wanted: Collection[str], read_ahead: ReadAhead | None = None
) -> Iterator[Batch]:
    """The figures of samples, processes and devices that are not `wanted` may be left out.

    `read_ahead` is like `map`, and may use other processes.
    """
    rates = ColumnRates(header.interval_seconds, wanted)
    later: list[tuple[int, Record]] = []
    for t, metrics, others in _of_parts(paths, rates.needed, read_ahead):
        others[:0], later = later, []
        while others and others[-1][0] == len(t):
            later.append((0, others.pop()[1]))
        later.reverse()
        if t:
            yield Batch(t, metrics | rates.update(t, metrics), others)
    yield Batch([], {}, later)


def _of_parts(paths: list[str], wanted: set[str], read_ahead: ReadAhead | None) -> Iterator[Batch]:
    def read_alone(path: str) -> tuple[list[Batch], list[str]]:
        own: list[str] = []
        return [*_of_part(path, wanted, own)], own

    names: list[str] = []
    ahead = read_ahead(read_alone, paths) if read_ahead else []
    for path, read in itertools.zip_longest(paths, ahead):
        # A part whose context is damaged needs the names of its columns from the one before.
        if read and any(isinstance(each, Context) for _, each in read[0][0].others[:2]):
            yield from read[0]
            names = read[1]
        else:
            yield from _of_part(path, wanted, names)


def _of_part(path: str, wanted: Collection[str], names: list[str]) -> Iterator[Batch]:
    """Without rates. It updates the `names` of the metrics, which only ever grow."""
    samples: list[Any] = []  # all plain, or all of one table
    others: list[tuple[int, Record]] = []
    steps: Column = []
    table = step = None

    def batch() -> Batch:
        metrics = _metrics(names, samples, wanted) if samples else {}
        return Batch([each.t for each in samples], metrics | {"step": steps}, others)

    for record in read_records(path, Wanted(figures=wanted)):
        its_table = record.table if isinstance(record, Entry) else None
        if its_table.of == "sample" if its_table else isinstance(record, SampleRecord):
            if samples and (its_table is not table or len(samples) >= _MOST_SAMPLES):
                yield batch()
                samples, steps, others = [], [], []
            samples.append(record)
            steps.append(step)
            table = its_table
        elif isinstance(record, Step):
            step = record.step
        elif isinstance(record, Entry):
            others.append((len(samples), _rows(record)))
        elif not isinstance(record, Cache):
            if isinstance(record, Columns):
                names[:] = record.names
            elif isinstance(record, Context):
                names[:], step = record.columns, record.step
            others.append((len(samples), record))
    yield batch()


def _metrics(names: list[str], samples: list[Any], wanted: Collection[str]) -> dict[str, Column]:
    if isinstance(first := samples[0], SampleRecord):
        rows = itertools.zip_longest(*[each.values for each in samples])
        return {name: [*each] for name, each in zip(names, rows, strict=False) if name in wanted}
    length, own = len(first.table.t), slice(first.start, first.start + len(samples))
    columns = zip(names, first.table.columns, strict=False)
    return {name: unpack(each, length)[own] for name, each in columns if name in wanted}


def _rows(entry: Entry) -> Record:
    table = entry.table
    if table.unpacked is None:
        unpacked = unpack_columns(table.columns, len(table.ids), table.ids)
        table.unpacked = list(zip(table.names, unpacked, strict=True))
    own = slice(entry.start, entry.start + len(entry.ids))
    kind = Rows if table.of == "rows" else DeviceRows
    return kind(entry.t, entry.ids, {name: values[own] for name, values in table.unpacked})
