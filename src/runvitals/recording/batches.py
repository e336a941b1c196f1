"""Reads a stream by columns, which is many times quicker than by frames."""

import functools
import itertools
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.rates import ColumnRates
from runvitals.recording.blocks import Entry, InBulk, RowTable, SampleTable, Unpack, Wanted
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
from runvitals.recording.frames import Context, Decoder
from runvitals.recording.reader import read_records

Column = list[Any]  # a value for each sample, or None where it is unknown

_MOST_SAMPLES = 200  # more do not stay in a core's cache while they are turned into columns


class Batch(NamedTuple):
    """Consecutive samples. A stream's last batch has none, only the records that followed."""

    t: list[float]
    metrics: dict[str, Column]  # with the `time`, and the latest `step` and `phase`
    others: list[tuple[int, Record]]  # each with the index of the sample that comes after it

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (InBulk(self.t), InBulk(self.metrics), self.others)


ReadAhead = Callable[[Callable[[str], Any], list[str]], Iterable[Any]]


def batches(
    header: Header, paths: list[str], wanted: Collection[str], read_ahead: ReadAhead | None = None
) -> Iterator[Batch]:
    """A stream's batches, with rates. Figures that are not `wanted` may be left out.

    `read_ahead` is like `map`, and may use other processes.
    """
    rates = ColumnRates(header.interval_seconds, wanted)
    for t, metrics, others in _carried_over(_of_parts(header, paths, rates.needed, read_ahead)):
        yield Batch(t, metrics | rates.update(t, metrics), others)


def _carried_over(gathered: Iterable[Batch]) -> Iterator[Batch]:
    """The records after a batch's last sample go to the start of the next batch."""
    later: list[tuple[int, Record]] = []
    for t, metrics, others in gathered:
        others[:0], later = later, []
        while others and others[-1][0] == len(t):
            later.append((0, others.pop()[1]))
        later.reverse()
        if t:
            yield Batch(t, metrics, others)
    yield Batch([], {}, later)


def _of_parts(
    header: Header, paths: list[str], wanted: set[str], read_ahead: ReadAhead | None
) -> Iterator[Batch]:
    def of_part(path: str, decoder: Decoder) -> Iterator[Batch]:
        return gather(functools.partial(read_records, path), Wanted(figures=wanted), decoder)

    def read_alone(path: str) -> tuple[list[bytes], Decoder] | None:
        """None if the part opens with no context, so that it must be read in its turn.

        Each batch is pickled by itself, since a whole part does not stay in a core's cache.
        A block's first rows are carried over, or two batches would hold their table.
        """
        read = _carried_over(of_part(path, own := Decoder(header)))
        first = next(read)
        if not any(isinstance(each, Context) for _, each in first.others[:2]):
            return None
        return [*map(pickle.dumps, itertools.chain([first], read))], own

    decoder = Decoder(header)
    ahead = read_ahead(read_alone, paths) if read_ahead else []
    for path, read in itertools.zip_longest(paths, ahead):
        if read:
            pickled, decoder = read
            yield from map(pickle.loads, pickled)
        else:
            yield from of_part(path, decoder)


def gather(
    read: Callable[[Wanted], Iterable[Any]], only: Wanted, decoder: Decoder
) -> Iterator[Batch]:
    """Batches without rates. A record of rows becomes an `Entry`, and steps only a column."""
    context, skipped = decoder.context, set[int]()
    table: SampleTable | None = None  # the current samples, if they are from a packed block
    plain: list[SampleRecord] = []  # or else these
    others: list[tuple[int, Record]] = []
    steps: Column = []
    phases: Column = []  # up to the last record that may have changed it

    def note_phase() -> None:
        phases.extend([context.phase] * (len(steps) - len(phases)))

    def note_names() -> None:
        skipped.clear()
        skipped.update(n for n, name in enumerate(context.columns) if not only.has(name))

    def take() -> Batch:
        nonlocal plain, others, steps, phases
        note_phase()
        source = table or _as_table(plain, skipped, only.unpack)
        own = slice(source.taken, source.taken + len(steps))
        source.taken = own.stop
        named = zip(context.columns, source.columns, strict=False)
        metrics = {name: each[own] for name, each in named if only.has(name)}
        facts = {"time": source.time[own], "step": steps, "phase": phases}
        metrics |= {name: each for name, each in facts.items() if only.has(name)}
        batch = Batch(source.t[own], metrics, others)
        plain, others, steps, phases = [], [], [], []
        return batch

    note_names()
    for record in read(only._replace(skipped=skipped)):
        if record is table:  # its next sample
            steps.append(context.step)
        elif (kind := type(record)) is Step and not (record.thread or context.loop_threads):
            context.step = record.step  # all that the decoder would do
        elif kind is Entry:
            others.append((len(steps), record))
        elif kind is SampleRecord:
            if steps and (table or len(steps) >= _MOST_SAMPLES):
                yield take()
            table = None
            plain.append(record)
            steps.append(context.step)
        elif kind is SampleTable:
            if steps:
                yield take()
            table = record
            steps.append(context.step)
        elif kind is Rows or kind is DeviceRows:
            rows = RowTable(record.__struct_config__.tag, record.ids, record.columns)
            others.append((len(steps), Entry(record.t, rows, 0, len(record.ids))))
        elif kind is not Cache:
            if (names_metrics := kind is Columns or kind is Context) and steps:
                yield take()
            note_phase()
            if kind is not Step:
                others.append((len(steps), record))
            # The decoder changes its context in place, and is ahead of whoever takes the batches.
            decoder.follow(record.copy() if kind is Context else record)
            context = decoder.context
            if names_metrics:
                note_names()
    yield take()


def _as_table(samples: list[SampleRecord], skipped: set[int], unpack: Unpack) -> SampleTable:
    by_metric = enumerate(itertools.zip_longest(*[each.values for each in samples]))
    columns = unpack([None if n in skipped else x for n, x in by_metric], len(samples), [])
    return SampleTable([each.t for each in samples], [each.time for each in samples], columns)
