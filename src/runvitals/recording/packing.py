"""Turns a closed part into a smaller file, a little at a time, so that sampling goes on."""

import contextlib
import itertools
import os
import zlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import msgspec

from runvitals.recording.blocks import Block, Figures, Table, shape_of
from runvitals.recording.differences import Column, Differences, pack
from runvitals.recording.format import GZIP, PACKED_FORMAT, Header, SampleRecord, Timed
from runvitals.recording.reader import parse_line

_BLOCK_BYTES = 512 << 10  # of plain lines; as objects they take about five times that


def pack_parts(paths: list[str]) -> Iterator[None]:
    """Packs the latest first, and removes each from `paths`. It stops at one that fails."""
    while paths:
        yield from pack_part(paths[-1])
        if os.path.exists(paths[-1]):
            return
        paths.pop()


def pack_part(path: str) -> Iterator[None]:
    """Pauses after each full block.

    At every moment, one whole copy is on disk under a name that readers look for.
    """
    unfinished = path + ".tmp"
    try:
        # Looking for short repeats among digits takes long, and makes the file larger.
        compressor = zlib.compressobj(6, wbits=GZIP, strategy=zlib.Z_FILTERED)
        with open(path, "rb") as plain, open(unfinished, "wb") as packed:
            while lines := plain.readlines(_BLOCK_BYTES):
                packed.writelines(map(compressor.compress, packed_lines(lines)))
                if plain.peek(1):
                    yield
            packed.write(compressor.flush())
            packed.flush()
            os.fsync(packed.fileno())
        os.rename(unfinished, path + ".gz")
        os.unlink(path)
    except OSError:  # the plain file will do
        with contextlib.suppress(OSError):
            os.unlink(unfinished)


def packed_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    """What opens a part keeps a line of its own, and so does what cannot be read."""
    run: list[tuple[bytes, Timed]] = []
    for line in lines:
        match parse_line(line):
            case [Timed() as record]:
                run.append((line, record))
                continue
            case [Header() as header]:
                line = _line(msgspec.structs.replace(header, format=PACKED_FORMAT))
        if run:
            yield _line(_pack_block(run))
            run = []
        yield line
    if run:
        yield _line(_pack_block(run))


def _pack_block(lines: list[tuple[bytes, Timed]]) -> Block:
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


def _pack_table(records: list[Any]) -> Table:
    first = records[0]
    if isinstance(first, SampleRecord):
        columns = zip(*(each.values for each in records), strict=True)
        time = _raw(pack([each.time for each in records]))
        figures = Figures(time, [_raw(pack(list(each))) for each in columns])
    else:
        ids = [key for each in records for key in each.ids]
        packed_ids = steps if isinstance(steps := pack(ids), Differences) else ids
        by_id, by_name = sorted(range(len(ids)), key=ids.__getitem__), {}
        for name in first.columns:
            values = list(itertools.chain.from_iterable(each.columns[name] for each in records))
            by_name[name] = _raw(pack([values[place] for place in by_id]))
        sizes = [len(each.ids) for each in records]
        figures = Figures(sizes=sizes, ids=_raw(packed_ids), columns=by_name)
    return Table(first.__struct_config__.tag, pack([each.t for each in records]), figures)


def _raw(column: Column) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(column))


def _line(record: msgspec.Struct) -> bytes:
    return msgspec.json.encode(record) + b"\n"
