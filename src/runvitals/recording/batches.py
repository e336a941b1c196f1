"""Reads a stream by columns, which is many times quicker than by frames."""

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.rates import ColumnRates
from runvitals.recording.format import Columns, Header, Record, SampleRecord
from runvitals.recording.frames import Context
from runvitals.recording.reader import FileReader

Column = list[Any]  # a value for each sample, or None where it is unknown

_SAMPLES = 512


class Batch(NamedTuple):
    """A run of samples."""

    t: list[float]
    metrics: dict[str, Column]  # with their rates
    others: list[tuple[int, Record]]  # each with the index of the sample that comes after it


def batches(header: Header, paths: Iterable[str], wanted: Collection[str]) -> Iterator[Batch]:
    """Of the metrics, they have those that are `wanted` and what their rates come from."""
    rates = ColumnRates(header.interval_seconds, wanted)
    names: list[str] = []
    samples: list[SampleRecord] = []
    others: list[tuple[int, Record]] = []

    def batch() -> Batch:
        t = [each.t for each in samples]
        columns = zip(names, itertools.zip_longest(*[each.values for each in samples]), strict=False)
        metrics = {name: [*values] for name, values in columns if name in rates.needed}
        return Batch(t, metrics | rates.update(t, metrics), others)

    for record in _records(paths):
        if isinstance(record, SampleRecord):
            samples.append(record)
        elif isinstance(record, Columns | Context):
            yield batch()
            samples, others = [], [(0, record)]
            names = record.names if isinstance(record, Columns) else record.columns
        else:
            others.append((len(samples), record))
        if len(samples) >= _SAMPLES:
            yield batch()
            samples, others = [], []
    yield batch()


def _records(paths: Iterable[str]) -> Iterator[Record]:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # old parts may be deleted at any time
            yield from FileReader(path).records()
