"""A `block` stands for a run of records, and holds their figures by columns."""

import itertools
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, Literal

import msgspec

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


class Block(Record, tag="block"):
    order: list[int]  # for each record, 0 if it is the next of `others`, or its table from 1
    others: list[msgspec.Raw]
    tables: list["Table"]


class Table(msgspec.Struct):
    """Records of one kind and shape. Their figures are decoded only if they are wanted."""

    of: Literal["sample", "rows", "device_rows"]
    t: Column
    figures: msgspec.Raw


class _Samples(msgspec.Struct):
    time: Column
    values: list[Column]


class _Rows(msgspec.Struct):
    """The columns are sorted by id, since a process is most like itself a moment before."""

    sizes: list[int]  # how many rows each record has
    ids: Differences | list[Number | None]  # never one for all, which could claim any length
    columns: dict[str, Column]


def pack_block(lines: list[tuple[bytes, Timed]]) -> Block:
    """Each record comes with its line."""
    block = Block([], [], [])
    by_shape: dict[Hashable, tuple[int, list[Any]]] = {}
    for line, record in lines:
        number, alike = 0, block.others
        if shape := _shape(record):
            number, alike = by_shape.setdefault(shape, (len(by_shape) + 1, []))
        block.order.append(number)
        alike.append(record if shape else msgspec.Raw(line.strip()))  # type: ignore[arg-type]
    block.tables = [_pack_table(records) for _, records in by_shape.values()]
    return block


def _shape(record: Record) -> Hashable:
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
            figures.columns[name] = pack([values[place] for place in by_id])
    t = pack([each.t for each in records])
    return Table(first.__struct_config__.tag, t, msgspec.Raw(msgspec.json.encode(figures)))


def unpack_block(
    block: Block, others: list[Record | None], skipped: Container[str]
) -> list[Record]:
    """Raises ValueError if it is damaged. `others` are its own, decoded."""
    sources: list[Iterator[Record | None]] = [iter(others)]
    counts = [block.order.count(number) for number in range(len(block.tables) + 1)]
    if counts[0] != len(others) or sum(counts) != len(block.order):
        raise ValueError("its order does not match its records")
    for table, count in zip(block.tables, counts[1:], strict=True):
        sources.append(itertools.repeat(None) if table.of in skipped else _records(table, count))
    return [record for number in block.order if (record := next(sources[number])) is not None]


def _records(table: Table, count: int) -> Iterator[Record]:
    t = msgspec.convert(_values(table.t, count), list[Seconds])
    if table.of == "sample":
        samples = msgspec.json.decode(table.figures, type=_Samples)
        time = msgspec.convert(_values(samples.time, count), list[Seconds])
        columns = [_values(column, count) for column in samples.values]
        rows = zip(*columns, strict=True) if columns else [()] * count
        return map(SampleRecord, t, time, map(list, rows))
    packed = msgspec.json.decode(table.figures, type=_Rows)
    if len(packed.sizes) != count or min(packed.sizes, default=1) < 1:
        raise ValueError("its sizes do not match its records")
    ids = msgspec.convert(_values(packed.ids, sum(packed.sizes)), list[int])
    places = _sorting(_sorting(ids))
    figures = {}
    for name, column in packed.columns.items():
        values = _values(column, len(ids))
        figures[name] = [values[place] for place in places]
    kind = Rows if table.of == "rows" else DeviceRows
    edges = itertools.pairwise(itertools.accumulate(packed.sizes, initial=0))
    return (
        kind(its_t, ids[start:end], {name: values[start:end] for name, values in figures.items()})
        for its_t, (start, end) in zip(t, edges, strict=True)
    )


def _values(column: Column, length: int) -> Values:
    if not has_length(column, length):
        raise ValueError("its columns differ in length")
    return unpack(column, length)


def _sorting(keys: Sequence[int]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)
