"""A recording's series as tables, read a stretch of columns at a time."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from runvitals.core.catalogue import METRICS, PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.recording.blocks import Entry, shape_of
from runvitals.recording.events import Phase, Step
from runvitals.recording.format import DeviceRows, Header, Record, Rows, SampleRecord
from runvitals.recording.frames import Context, Decoder, Frame

COMMON = ["time", "elapsed_seconds", "attempt", "node"]
_PROCESS_LABELS = ["pid", "started_seconds", "name", "role", "rank"]
_DEVICE_LABELS = ["id", "kind", "index", "name", "rank", "step"]
_LABELS = {*COMMON, *_PROCESS_LABELS, *_DEVICE_LABELS, "phase"}
_MOST_ROWS = 4096  # of a stretch, give or take one record's

_Labels = tuple[list[Any], tuple[Any, ...]]  # a record's subjects and facts
Unpack = Callable[[list[Any], int, list[int]], list[Any]]  # as `blocks.unpack_columns`


class Replay(NamedTuple):
    """A stream from its start, to be gone through once, as frames or as records."""

    attempt: int
    header: Header
    frames: Iterator[Frame]
    records: Callable[[str], Iterator[Record]]  # with the figures of only one kind


class Stretch(NamedTuple):
    """Records in a row that have the same figures."""

    time: list[float]  # this and the next three are by record, and the rest by row
    elapsed_seconds: list[float]
    facts: list[tuple[Any, ...]]
    sizes: list[int]
    subjects: list[Any]  # what `describe` makes labels of; a row with None is to be left out
    figures: dict[str, Any]


class SeriesTable(NamedTuple):
    """A row's labels are the common ones, then its subject's, then the facts of its record."""

    kinds: tuple[type[Record], ...]
    labels: list[str]  # besides the common ones
    figures: list[str]
    subjects: Callable[[Context, Any], list[Any]] = lambda *_: [()]  # one for each row of a record
    describe: Callable[[Any], tuple[Any, ...]] = tuple
    facts: Callable[[Header, Context, Any], tuple[Any, ...]] = lambda *_: ()

    def stretches(self, replay: Replay, unpack: Unpack) -> Iterator[Stretch]:
        """Their figures are what `unpack` makes of columns. Rates are not among them."""
        header, decoder, kinds = replay.header, Decoder(replay.header), {Entry, *self.kinds}
        records: list[Any] = []
        labels: list[_Labels] = []
        source: Hashable = None
        names, rows = decoder.context.columns, 0
        for record in replay.records(str(self.kinds[0].__struct_config__.tag)):
            if type(record) not in kinds:
                decoder.follow(record)
                continue
            context = decoder.context
            shape = record.table if isinstance(record, Entry) else shape_of(record)
            if not shape and isinstance(record, Rows | DeviceRows):
                shape = shape_of(record := _evened(record))
            if shape != source or names is not context.columns or rows >= _MOST_ROWS:
                if rows:
                    yield _stretch(header, records, labels, names, unpack)
                records, labels, source, names, rows = [], [], shape, context.columns, 0
            records.append(record)
            subjects = self.subjects(context, record)
            labels.append((subjects, self.facts(header, context, record)))
            rows += len(subjects)
        if rows:
            yield _stretch(header, records, labels, names, unpack)


def _evened(record: Rows | DeviceRows) -> Record:
    """In a damaged file, its columns may differ in length."""
    size = min(len(record.ids), min(map(len, record.columns.values()), default=0))
    columns = {name: values[:size] for name, values in record.columns.items()}
    return type(record)(record.t, record.ids[:size], columns)


def _stretch(
    header: Header, records: list[Any], labels: list[_Labels], names: list[str], unpack: Unpack
) -> Stretch:
    subjects, facts = zip(*labels, strict=True)
    first, sizes, t = records[0], list(map(len, subjects)), [each.t for each in records]
    rows = sum(sizes)
    columns: Sequence[Any] = []
    if isinstance(first, Entry):
        table = first.table
        if table.unpacked is None:
            table.unpacked = unpack(table.columns, table.edges[-1], table.ids)
        names = table.names or names
        columns = [each[first.start : first.start + rows] for each in table.unpacked]
    elif isinstance(first, SampleRecord):
        by_metric = zip(*[each.values for each in records], strict=True)
        columns = unpack(list(map(list, by_metric)), rows, [])
    elif isinstance(first, Rows | DeviceRows):
        names = list(first.columns)
        by_figure = zip(*[each.columns.values() for each in records], strict=True)
        columns = unpack(list(map(_joined, by_figure)), rows, [])
    has_time = getattr(first, "time", None) is not None
    time = [each.time for each in records] if has_time else [header.time + each for each in t]
    # In a damaged file, a figure may have the name of a label.
    figures = {
        name: each for name, each in zip(names, columns, strict=False) if name not in _LABELS
    }
    return Stretch(time, t, list(facts), sizes, _joined(subjects), figures)


def _joined(lists: Sequence[list[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(lists))


def _mark_facts(_: Header, __: Context, mark: Step | Phase) -> tuple[Any, ...]:
    return (mark.pid, mark.step, None) if isinstance(mark, Step) else (mark.pid, None, mark.name)


TABLES = {
    "samples": SeriesTable(
        (SampleRecord,),
        ["rank", "step", "phase"],
        list(METRICS),
        facts=lambda header, context, _: (header.rank, context.step, context.phase),
    ),
    "processes": SeriesTable(
        (Rows,),
        _PROCESS_LABELS,
        list(PROCESS_METRICS),
        subjects=lambda context, rows: list(map(context.processes.get, rows.ids)),
        describe=operator.attrgetter(*_PROCESS_LABELS),
    ),
    "devices": SeriesTable(
        (DeviceRows,),
        _DEVICE_LABELS,
        list(DEVICE_METRICS),
        subjects=lambda context, rows: list(map(context.devices.get, rows.ids)),
        describe=operator.attrgetter("uuid", "type", "index", "name"),
        facts=lambda header, context, _: (header.rank, context.step),
    ),
    "marks": SeriesTable((Step, Phase), ["pid", "step", "phase"], [], facts=_mark_facts),
}
