"""Reads the records of one file, which may be growing, cut at any byte, or damaged."""

import codecs
import contextlib
import functools
import gzip
import io
import itertools
import operator
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec

from runvitals.core.json_limits import has_too_many_values
from runvitals.core.units import counted
from runvitals.recording import diagnostics, events, format, stops
from runvitals.recording.blocks import Block, TableKind, Wanted, unpack_block, without_figures
from runvitals.recording.format import LINE_BYTES, Record
from runvitals.recording.frames import Context
from runvitals.recording.released import ReleasedRollup
from runvitals.recording.stream import Damage

_KINDS: tuple[type[Record], ...] = (
    format.Header, format.Columns, format.SampleRecord, format.Provenance, format.ProcessRecord,
    format.Rows, format.Exit, format.DeathRecord, format.DeviceRecord, format.DeviceRows,
    format.Disks, format.Dropped, format.Deadline, format.End, format.Cache, Context,
    Block, ReleasedRollup, *events.STORED, *diagnostics.RECORDS, *stops.RECORDS,
)  # fmt: skip
_TAGS = {kind.__struct_config__.tag for kind in _KINDS}
_BUFFER_BYTES = 64 << 10
_SHORT_LINE_BYTES = 100_000  # these cannot have too many values
_MOST_JOINED = 10_000  # records that are looked for in one damaged line
_GZIP_STARTS = (b"\x1f\x8b", b"\x1f")
_COMMONEST = b'{"kind":"sample"', b'{"kind":"step"', b'{"kind":"rows"'
_RECORD_START = re.compile(rb'(?=\{"kind":)')
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
_BROKEN_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)


class _Envelope(msgspec.Struct):
    kind: str


@functools.cache  # a recorder may never need it
def _decoder() -> msgspec.json.Decoder[Record]:
    return msgspec.json.Decoder(functools.reduce(operator.or_, _KINDS))


class FileReader:
    """Each call of `records()` goes on from where the last one stopped."""

    def __init__(self, path: str, offset: int = 0, passed: int = 0) -> None:
        """It may start at an `offset`, before which there are `passed` records."""
        self.path = self._opened = path
        self._is_broken = False
        self.offset, self.passed = offset, passed
        self._furthest = passed  # the most passed, so that a second reading repeats none
        self._damaged = self._unfinished = 0
        self._size: int | None = None

    def damage(self) -> Iterator[Damage]:
        if lines := self._damaged + self._unfinished:
            yield Damage(self.path, f"{counted(lines, 'damaged line')} skipped", lines)
        if self._is_broken:
            yield Damage(self.path, "its compressed data is cut short or damaged")

    def records(self) -> Iterator[Record]:
        # It is opened anew each time, which is when NFS looks for what has been added.
        with _open(self.path) as file:
            if file.name != self._opened:  # packed since: the same records, at other offsets
                self._opened, self._size = file.name, None
                self.offset = self.passed = self._damaged = 0
            if (size := os.fstat(file.fileno()).st_size) == self._size:
                return
            self._unfinished = 0
            try:
                for line in _lines(file, self.offset):
                    if (records := _parse(line)) is None:
                        if _is_unfinished(line):
                            self._unfinished = 1
                            break
                        records, self._damaged = [*salvage_line(line)], self._damaged + 1
                    self.offset += len(line)
                    new = records[self._furthest - self.passed :]
                    self.passed += len(records)
                    self._furthest += len(new)
                    yield from filter(None, new)
            except _BROKEN_GZIP:
                self._is_broken = True
            self._size = size


def read_records(path: str, only: Wanted, inflated: bytes | None = None) -> Iterator[Any]:
    """A file's records for a reader of columns, as `unpack_block` gives them. Damage is skipped.

    `inflated` is the file's text, if that is at hand.
    """
    return filter(None, itertools.chain.from_iterable(_by_line(path, only, inflated)))


def _by_line(path: str, only: Wanted, inflated: bytes | None) -> Iterator[Iterable[Any]]:
    others = [each for each in get_args(TableKind) if each not in only.kinds]
    unwanted = tuple(f'{{"kind":"{each}"'.encode() for each in others)
    # Old parts may be deleted at any time.
    with contextlib.suppress(FileNotFoundError, *_BROKEN_GZIP), _open(path) as file:
        for line in io.BytesIO(inflated) if inflated else _lines(file, 0):
            if line.startswith(unwanted) and line.rfind(b'{"kind":') == 0:
                continue  # unless a lost line break has joined another record to it
            if inflated and (records := _parse(without_figures(line, others), only)):
                yield records  # gzip's checksum vouches for what was left out
            elif (records := _parse(line, only)) is not None:
                yield records
            elif not _is_unfinished(line):
                yield salvage_line(line)


def _is_unfinished(line: bytes) -> bool:
    """Its writer may yet complete it."""
    return not line.endswith(b"\n") and line.count(b'{"kind":') < 2


def parse_line(line: bytes) -> list[Record] | None:
    """None if it is damaged. A blank line, or a kind from a later version, gives no record."""
    return None if (records := _parse(line)) is None else [*filter(None, records)]


def _parse(line: bytes, only: Wanted | None = None) -> list[Record | None] | None:
    """A record of a later version gives None, so that a reader can still count its place."""
    if len(line) < _SHORT_LINE_BYTES and line.startswith(_COMMONEST):
        try:
            return [_decoder().decode(line)]
        except _UNREADABLE:
            pass
    if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
        return []
    if has_too_many_values(line, is_a_rollup=line.startswith(b'{"kind":"cache"')):
        return None
    try:
        record = _decoder().decode(line)
        if type(record) is Block:
            return unpack_block(record, list(map(_parse_other, record.others)), only)
        return [*record.migrate(line)] if type(record) is ReleasedRollup else [record]
    except _UNREADABLE:
        return [None] if _is_of_a_later_kind(line) else None


def _parse_other(text: msgspec.Raw) -> Record | None:
    try:
        return _decoder().decode(text)
    except _UNREADABLE:
        if _is_of_a_later_kind(text):
            return None
        raise


def _is_of_a_later_kind(text: bytes | msgspec.Raw) -> bool:
    with contextlib.suppress(*_UNREADABLE):
        return msgspec.json.decode(text, type=_Envelope).kind not in _TAGS
    return False


def salvage_line(line: bytes) -> list[Record]:
    """The whole records in a damaged line: a lost line break joins two, and a block holds some."""
    pieces = [] if has_too_many_values(line) else _RECORD_START.split(line, _MOST_JOINED)
    return [each for piece in pieces for each in parse_line(piece.rstrip(b"\0,")) or []]


def first_lines(path: str, count: int, line_bytes: int = LINE_BYTES) -> list[bytes]:
    """The first `count` lines that are not blank."""
    found: list[bytes] = []
    with _open(path) as file, contextlib.suppress(*_BROKEN_GZIP):
        lines = itertools.islice(_lines(file, 0, line_bytes), 10 * count)
        for line in itertools.islice(filter(bytes.strip, lines), count):
            found.append(line)
    return found


def _lines(file: io.BufferedReader, offset: int, limit: int = LINE_BYTES) -> Iterator[bytes]:
    """As UTF-8, from that many bytes in."""
    source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] in _GZIP_STARTS else file
    if source.peek(2)[:2] not in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        source.seek(offset)
        yield from iter(functools.partial(source.readline, limit), b"")
        return
    text = io.TextIOWrapper(source, "utf-16", errors="replace")  # as PowerShell saves it
    for line in map(str.encode, iter(lambda: text.readline(limit), "")):
        if (offset := offset - len(line)) < 0:
            yield line


def _open(path: str) -> io.BufferedReader:
    try:
        return io.BufferedReader(io.FileIO(path), _BUFFER_BYTES)
    except FileNotFoundError:  # its writer has packed it since we listed the folder
        return io.BufferedReader(io.FileIO(path + ".gz"), _BUFFER_BYTES)
