"""A `block` stands for a run of records, and holds their figures by columns."""

import itertools
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from runvitals.core.json_limits import MOST_VALUES
from runvitals.recording.differences import Column, Differences, Values, has_length, pack, unpack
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


class Wanted(NamedTuple):
    """What a reader of columns needs. Decoding the rest would take most of its time."""

    kinds: tuple[str, ...] = get_args(TableKind)
    figures: Container[str] | None = None  # of rows; None is all


class Table(msgspec.Struct):
    """Records of one kind and shape. Their figures are decoded only if they are wanted."""

    of: TableKind
    t: Column
    figures: msgspec.Raw


class Block(Record, tag="block"):
    order: list[int]  # for each record, 0 if it is the next of `others`, or its table from 1
    others: list[msgspec.Raw]
    tables: list[Table]


class _Samples(msgspec.Struct):
    time: Column
    values: list[Column]


class _Rows(msgspec.Struct):
    """The columns are sorted by id, since a process is most like itself a moment before."""

    sizes: list[int]  # how many rows each record has
    ids: Differences | list[Number | None]  # never one for all, which could claim any length
    columns: dict[str, msgspec.Raw]  # each a `Column`


_decode_column = msgspec.json.Decoder(Column).decode


def pack_block(lines: list[tuple[bytes, Timed]]) -> Block:
    """Each record comes with its line."""
    block = Block([], [], [])
    by_shape: dict[Hashable, tuple[int, list[Any]]] = {}
    for line, record in lines:
        number, alike = 0, block.others
        if shape := shape_of(record):
            number, alike = by_shape.setdefault(shape, (len(by_shape) + 1, []))
        block.order.append(number)
        alike.append(record if shape else msgspec.Raw(line.strip()))  # type: ignore[arg-type]
    block.tables = [_pack_table(records) for _, records in by_shape.values()]
    return block


def shape_of(record: Record) -> Hashable:
    """What the records of a table have in common. It is false if this one fits none."""
    if isinstance(record, SampleRecord):
        return SampleRecord, len(record.values)
    if isinstance(record, Rows | DeviceRows) and record.ids:
        is_even = set(map(len, record.columns.values())) == {len(record.ids)}
        return is_even and (type(record), *record.columns)
    return None


def _pack_table(records: list[Any]) -> Table:
    first = records[0]
    figures: _Samples | _Rows
    if isinstance(first, SampleRecord):
        columns = map(list, zip(*(each.values for each in records), strict=True))
        figures = _Samples(pack([each.time for each in records]), list(map(pack, columns)))
    else:
        ids = [key for each in records for key in each.ids]
        packed_ids = steps if isinstance(steps := pack(ids), Differences) else ids
        figures = _Rows([len(each.ids) for each in records], packed_ids, {})
        by_id = _sorting(ids)
        for name in first.columns:
            values = list(itertools.chain.from_iterable(each.columns[name] for each in records))
            column = pack([values[place] for place in by_id])
            figures.columns[name] = msgspec.Raw(msgspec.json.encode(column))
    t = pack([each.t for each in records])
    return Table(first.__struct_config__.tag, t, msgspec.Raw(msgspec.json.encode(figures)))


class OpenTable:
    """Raises ValueError if the table is damaged."""

    def __init__(self, table: Table, count: int, figures: Container[str] | None) -> None:
        self.of = table.of
        self.t = _checked(table.t, count, list[Seconds])
        self.time: list[Any] = [None] * count
        self.ids: list[int] = []  # of all rows; samples have none
        self.unpacked: list[Any] | None = None  # for whoever unpacks the columns to keep them
        if table.of == "sample":
            samples = msgspec.json.decode(table.figures, type=_Samples)
            self.time = _checked(samples.time, count, list[Seconds])
            self.names, self.columns, sizes = [], samples.values, [1] * count
        else:
            rows = msgspec.json.decode(table.figures, type=_Rows)
            self.ids = _checked(rows.ids, sum(rows.sizes), list[int])
            self.names = [name for name in rows.columns if figures is None or name in figures]
            self.columns = [_decode_column(rows.columns[name]) for name in self.names]
            sizes = rows.sizes
        self.edges = list(itertools.accumulate(sizes, initial=0))  # where each record's rows start
        is_even = all(has_length(column, self.edges[-1]) for column in self.columns)
        if len(sizes) != count or min(sizes, default=1) < 1 or not is_even:
            raise ValueError("its columns do not match its records")

    def records(self) -> Iterator[Record]:
        if not all(each.is_exact() for each in self.columns if isinstance(each, Differences)):
            raise ValueError("its values are too large")
        columns = unpack_columns(self.columns, self.edges[-1], self.ids)
        if self.of == "sample":
            rows = zip(*columns, strict=True) if columns else [()] * len(self.t)
            yield from map(SampleRecord, self.t, self.time, map(list, rows))
            return
        kind = Rows if self.of == "rows" else DeviceRows
        for t, (start, end) in zip(self.t, itertools.pairwise(self.edges), strict=True):
            figures = zip(self.names, columns, strict=True)
            yield kind(t, self.ids[start:end], {name: each[start:end] for name, each in figures})

    def entries(self) -> Iterator["Entry"]:
        ids = (self.ids[start:end] for start, end in itertools.pairwise(self.edges))
        return map(Entry, self.t, self.time, ids, itertools.repeat(self), self.edges)


class Entry(Timed):
    """A record whose figures are left in their table, for a reader that wants columns."""

    time: float | None
    ids: list[int]
    table: OpenTable
    start: int  # its first row there


def unpack_block(
    block: Block, others: list[Record | None], only: Wanted | None = None
) -> list[Record | None]:
    """Raises ValueError if it is damaged. `others` are its own, decoded.

    With `only`, the tables of those kinds give entries, and the rest give Nones.
    """
    counted, values = Counter(block.order), 0
    counts = [counted[number] for number in range(len(block.tables) + 1)]
    if counts[0] != len(others) or sum(counts) != len(block.order):
        raise ValueError("its order does not match its records")
    sources: list[Iterator[Record | None]] = [iter(others)]
    for table, count in zip(block.tables, counts[1:], strict=True):
        if only is None or table.of in only.kinds:
            opened = OpenTable(table, count, only.figures if only else None)
            # A lone value stands for a whole column, so a short line can claim any number.
            if (values := values + opened.edges[-1] * len(opened.columns)) > MOST_VALUES:
                raise ValueError("it holds too many values")
            sources.append(opened.entries() if only else opened.records())
        else:
            sources.append(itertools.repeat(None))
    return [next(sources[number]) for number in block.order]


def unpack_columns(columns: list[Column], length: int, ids: list[int]) -> list[Values]:
    """With `ids`, they are put back from the order of those into that of their records."""
    places = _sorting(_sorting(ids))
    unpacked = (unpack(column, length) for column in columns)
    return [[values[place] for place in places] if ids else values for values in unpacked]


def _checked(column: Column, length: int, kind: Any) -> list[Any]:
    if not has_length(column, length):
        raise ValueError("a column does not match its records")
    return list(msgspec.convert(unpack(column, length), kind))


def _sorting(keys: Sequence[int]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)
