"""Unpacks a `block`, which replaces many records of a packed part and stores them by columns."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from runvitals.core.json_limits import MOST_VALUES
from runvitals.recording.differences import (
    AnyColumn,
    Column,
    Differences,
    Values,
    has_length,
    unpack,
)
from runvitals.recording.format import (
    DeviceRows,
    Number,
    Record,
    Rows,
    SampleRecord,
    Seconds,
    Timed,
)

TableKind = Literal["sample", "rows", "device_rows"]
Unpack = Callable[[Sequence[AnyColumn], int, list[int]], list[Any]]  # as `unpack_columns`


class Figures(msgspec.Struct, omit_defaults=True):
    """The columns of a table of samples or of rows. Each is decoded only if it is wanted.

    The columns of rows are sorted by id, since a process is most like itself a moment before.
    """

    time: msgspec.Raw = msgspec.Raw()
    values: list[msgspec.Raw] | None = None
    sizes: list[int] | None = None  # how many rows each record has
    ids: msgspec.Raw = msgspec.Raw()
    columns: dict[str, msgspec.Raw] | None = None


class Table(msgspec.Struct):
    """Records of one kind and shape."""

    of: TableKind
    t: Column
    figures: Figures


class Block(Record, tag="block"):
    order: list[int]  # for each record, 0 if it is the next of `others`, or its table from 1
    others: list[msgspec.Raw]
    tables: list[Table]


class InBulk(NamedTuple):
    """Pickles `numbers` with msgpack, which is four times as fast. It unpickles as `numbers`."""

    numbers: object

    def __reduce__(self) -> tuple[Any, ...]:
        return msgspec.msgpack.decode, (msgspec.msgpack.encode(self.numbers),)


class SampleTable(msgspec.Struct):
    """A block's samples. A reader of columns gets this same object in place of each of them."""

    t: list[float]
    time: list[float]
    columns: list[Any]
    taken: int = 0  # how many of them that reader has used


class RowTable(msgspec.Struct, eq=False):
    of: str
    ids: list[int]
    columns: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return RowTable, (self.of, InBulk(self.ids), InBulk(self.columns))


class Entry(Timed, gc=False):
    """A record of rows, whose figures are left in their table."""

    table: RowTable
    start: int
    end: int

    @property
    def ids(self) -> list[int]:
        return self.table.ids[self.start : self.end]


def unpack_columns(columns: Sequence[AnyColumn], length: int, ids: list[int]) -> list[Values]:
    """Rows are stored sorted by id. With `ids`, they are put back in the order of the records."""
    unpacked = [unpack(column, length) for column in columns]
    if len(ids) < 2:
        return unpacked
    in_order = operator.itemgetter(*_places_when_sorted(ids))
    return [
        [*in_order(values)] if isinstance(column, Differences | list) else values
        for column, values in zip(columns, unpacked, strict=True)
    ]


class Wanted(NamedTuple):
    """What a reader of columns needs. Decoding the rest would take most of its time."""

    kinds: tuple[str, ...] = get_args(TableKind)
    figures: Container[str] | None = None  # of rows, and a sample's `time`; None is all
    skipped: Container[int] = ()  # the indexes of the metrics that it does not need
    unpack: Unpack = unpack_columns

    def has(self, name: str) -> bool:
        return self.figures is None or name in self.figures


_decode_column = msgspec.json.Decoder(Column).decode
# A lone value is refused for ids, since a damaged table could then claim any length.
_decode_ids = msgspec.json.Decoder(Differences | list[Number | None]).decode


def shape_of(record: Record) -> Hashable:
    """What the records of a table have in common. It is false if this one fits none."""
    if isinstance(record, SampleRecord):
        return SampleRecord, len(record.values)
    if isinstance(record, Rows | DeviceRows) and record.ids:
        is_even = set(map(len, record.columns.values())) == {len(record.ids)}
        return is_even and (type(record), *record.columns)
    return None


def without_figures(line: bytes, kinds: list[str]) -> bytes:
    """Empties a block's first table of each kind, since a decoder is slow even to skip numbers."""
    for kind in kinds if line.startswith(b'{"kind":"block"') and line.endswith(b"]}\n") else ():
        opening = f'{{"of":"{kind}"'.encode()
        if (start := line.find(opening)) > 0:
            end = line.find(b',{"of":"', start)
            line = line[:start] + opening + b',"t":0,"figures":{}}' + line[end if end > 0 else -3 :]
    return line


def unpack_block(block: Block, others: list[Record | None], only: Wanted | None) -> list[Any]:
    """Its records, given its decoded `others`. Raises ValueError if it is damaged.

    With `only`, each record of a table is a `SampleTable` or an `Entry`, or None if not wanted.
    """
    counted, values = Counter(block.order), 0
    counts = [counted[number] for number in range(len(block.tables) + 1)]
    if counts[0] != len(others) or sum(counts) != len(block.order):
        raise ValueError("its order does not match its records")
    sources: list[Iterator[Any]] = [iter(others)]
    for table, count in zip(block.tables, counts[1:], strict=True):
        if only is None or table.of in only.kinds:
            opened = _OpenTable(table, count, only or Wanted())
            # A lone value stands for a whole column, so a short line can claim any number.
            if (values := values + opened.edges[-1] * len(opened.columns)) > MOST_VALUES:
                raise ValueError("it holds too many values")
            sources.append(opened.by_columns(only.unpack) if only else opened.records())
        else:
            sources.append(itertools.repeat(None))
    return [next(sources[number]) for number in block.order]


class _OpenTable:
    """Raises ValueError if the table is damaged."""

    def __init__(self, table: Table, count: int, only: Wanted) -> None:
        self._of, figures = table.of, table.figures
        self._t = _checked(table.t, count, list[Seconds])
        self._time: list[float] = []
        self._ids: list[int] = []
        self.columns: list[Column]
        if table.of == "sample" and figures.values is not None:
            if only.has("time"):
                self._time = _checked(_decode_column(figures.time), count, list[Seconds])
            sizes, numbered = [1] * count, enumerate(figures.values)
            self.columns = [None if n in only.skipped else _decode_column(x) for n, x in numbered]
        elif table.of != "sample" and figures.sizes is not None and figures.columns is not None:
            sizes = figures.sizes
            self._ids = _checked(_decode_ids(figures.ids), sum(sizes), list[int])
            self._names = list(filter(only.has, figures.columns))
            self.columns = [_decode_column(figures.columns[name]) for name in self._names]
        else:
            raise ValueError("it lacks its figures")
        self.edges = list(itertools.accumulate(sizes, initial=0))  # where each record's rows start
        is_even = all(has_length(column, self.edges[-1]) for column in self.columns)
        if len(sizes) != count or min(sizes, default=1) < 1 or not is_even:
            raise ValueError("its columns do not match its records")

    def records(self) -> Iterator[Record]:
        if not all(each.is_exact() for each in self.columns if isinstance(each, Differences)):
            raise ValueError("its values are too large")
        columns = unpack_columns(self.columns, self.edges[-1], self._ids)
        if self._of == "sample":
            rows = zip(*columns, strict=True) if columns else [()] * len(self._t)
            yield from map(SampleRecord, self._t, self._time, map(list, rows))
            return
        kind = Rows if self._of == "rows" else DeviceRows
        for t, (start, end) in zip(self._t, itertools.pairwise(self.edges), strict=True):
            figures = zip(self._names, columns, strict=True)
            yield kind(t, self._ids[start:end], {name: each[start:end] for name, each in figures})

    def by_columns(self, unpack: Unpack) -> Iterator[SampleTable | Entry]:
        columns = unpack(self.columns, self.edges[-1], self._ids)
        if self._of == "sample":
            return itertools.repeat(SampleTable(self._t, self._time, columns))
        table = RowTable(self._of, self._ids, dict(zip(self._names, columns, strict=True)))
        return map(Entry, self._t, itertools.repeat(table), self.edges, self.edges[1:])


def _checked(column: Column, length: int, kind: Any) -> list[Any]:
    if not has_length(column, length):
        raise ValueError("a column does not match its records")
    return msgspec.convert(unpack(column, length), kind)  # type: ignore[no-any-return]


def _places_when_sorted(ids: list[int]) -> Iterator[int]:
    """The index to which a stable sort moves each. Counting is quicker than sorting."""
    keys = sorted(counts := Counter(ids))
    starts = itertools.accumulate(map(counts.__getitem__, keys), initial=0)
    places = dict(zip(keys, map(itertools.count, starts), strict=False))
    return map(next, map(places.__getitem__, ids))
