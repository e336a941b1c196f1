"""A recording's series as tables, read a stretch of columns at a time."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from runvitals.core.catalogue import METRICS, PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.recording.batches import gather
from runvitals.recording.blocks import Entry, Unpack, Wanted, shape_of
from runvitals.recording.events import Phase, Step
from runvitals.recording.format import DeviceRows, Header, Record, Rows, SampleRecord
from runvitals.recording.frames import Context, Decoder, Frame

COMMON = ["time", "elapsed_seconds", "attempt", "node"]
_PROCESS_LABELS = ["pid", "started_seconds", "name", "role", "rank"]
_DEVICE_LABELS = ["id", "kind", "index", "name", "rank", "step"]
_LABELS = {*COMMON, *_PROCESS_LABELS, *_DEVICE_LABELS, "phase"}
_MOST_ROWS = 4096  # of a stretch, give or take one record's

_Labels = tuple[list[Any], tuple[Any, ...]]  # a record's subjects and facts


class Replay(NamedTuple):
    """A stream from its start, to be gone through once, as frames or as records."""

    attempt: int
    header: Header
    frames: Iterator[Frame]
    records: Callable[[Wanted], Iterator[Any]]  # as `read_records` gives them


class Stretch(NamedTuple):
    """Records in a row that have the same figures."""

    time: list[float]  # this and the next three are by record, and the rest by row
    elapsed_seconds: list[float]
    facts: list[Sequence[Any]]  # a column for each
    sizes: list[int]
    subjects: list[Any]  # what `describe` makes labels of; a row with None is to be left out
    figures: dict[str, Any]


class SeriesTable(NamedTuple):
    """A row's labels are the common ones, then its subject's, then the facts of its record.

    A subject is the process or device that a row is of, and a fact is a label such as the step.
    """

    kinds: tuple[type[Record], ...]
    labels: list[str]  # besides the common ones
    figures: list[str]
    subjects: Callable[[Context, Any], list[Any]] = lambda *_: [()]  # one for each row of a record
    describe: Callable[[Any], tuple[Any, ...]] = tuple
    facts: Callable[[Header, Context, Any], tuple[Any, ...]] = lambda *_: ()

    def stretches(self, replay: Replay, unpack: Unpack) -> Iterator[Stretch]:
        """Their figures are what `unpack` makes of columns. Rates are not among them."""
        if self.kinds == (SampleRecord,):
            return _of_samples(replay, unpack)
        return self._of_records(replay, unpack)

    def _of_records(self, replay: Replay, unpack: Unpack) -> Iterator[Stretch]:
        header, decoder, kinds = replay.header, Decoder(replay.header), {Entry, *self.kinds}
        records: list[Any] = []
        labels: list[_Labels] = []
        source: object = None
        rows = 0
        for record in replay.records(
            Wanted((str(self.kinds[0].__struct_config__.tag),), unpack=unpack)
        ):
            if type(record) not in kinds:
                decoder.follow(record)
                continue
            context = decoder.context
            shape = record.table if isinstance(record, Entry) else shape_of(record)
            if not shape and isinstance(record, Rows | DeviceRows):
                shape = shape_of(record := _evened(record))
            if shape != source or rows >= _MOST_ROWS:
                if rows:
                    yield _stretch(header, records, labels, unpack)
                records, labels, source, rows = [], [], shape, 0
            records.append(record)
            subjects = self.subjects(context, record)
            labels.append((subjects, self.facts(header, context, record)))
            rows += len(subjects)
        if rows:
            yield _stretch(header, records, labels, unpack)


def _of_samples(replay: Replay, unpack: Unpack) -> Iterator[Stretch]:
    only = Wanted(("sample",), unpack=unpack)
    for t, metrics, _ in gather(replay.records, only, Decoder(replay.header)):
        if count := len(t):
            facts = [[replay.header.rank] * count, metrics["step"], metrics["phase"]]
            figures = _without_labels(metrics)
            yield Stretch(metrics["time"], t, [*facts], [1] * count, [()] * count, figures)


def _evened(record: Rows | DeviceRows) -> Record:
    """In a damaged file, its columns may differ in length."""
    size = min(len(record.ids), min(map(len, record.columns.values()), default=0))
    columns = {name: values[:size] for name, values in record.columns.items()}
    return type(record)(record.t, record.ids[:size], columns)


def _stretch(header: Header, records: list[Any], labels: list[_Labels], unpack: Unpack) -> Stretch:
    subjects, facts = zip(*labels, strict=True)
    first, sizes, t = records[0], list(map(len, subjects)), [each.t for each in records]
    figures = {}
    if isinstance(first, Entry):
        own = slice(first.start, records[-1].end)
        figures = {name: each[own] for name, each in first.table.columns.items()}
    elif isinstance(first, Rows | DeviceRows):
        by_figure = zip(*[each.columns.values() for each in records], strict=True)
        columns = unpack(list(map(_joined, by_figure)), sum(sizes), [])
        figures = dict(zip(first.columns, columns, strict=True))
    time, by_fact = [header.time + each for each in t], zip(*facts, strict=True)
    return Stretch(time, t, [*by_fact], sizes, _joined(subjects), _without_labels(figures))


def _without_labels(figures: dict[str, Any]) -> dict[str, Any]:
    """In a damaged file, a figure may have the name of a label."""
    return {name: each for name, each in figures.items() if name not in _LABELS}


def _joined(lists: Sequence[list[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(lists))


def _mark_facts(_: Header, __: Context, mark: Step | Phase) -> tuple[Any, ...]:
    return (mark.pid, mark.step, None) if isinstance(mark, Step) else (mark.pid, None, mark.name)


TABLES = {
    "samples": SeriesTable((SampleRecord,), ["rank", "step", "phase"], list(METRICS)),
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
