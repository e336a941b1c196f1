"""Reads one file of a recording, which a writer may have left at any byte."""

import codecs
import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator
from typing import NamedTuple, get_args

import msgspec

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.folders import PART_NAME
from runvitals.recording.format import (
    FORMAT,
    Columns,
    DeathRecord,
    DeviceRecord,
    DeviceRows,
    Dropped,
    End,
    Exit,
    Header,
    ProcessRecord,
    Provenance,
    Record,
    Rows,
    SampleRecord,
)
from runvitals.recording.rollup import Rollup

AnyRecord = (
    Header | Columns | SampleRecord | Provenance | ProcessRecord | Rows | Exit | DeathRecord
    | DeviceRecord | DeviceRows
    | Step | Phase | Raised | Waited | Dropped | End | Rollup
)  # fmt: skip
_LINE_BYTES = 64 << 20
_HEADER_BYTES = 1 << 20
_HEADER_START = b'{"kind":"header"'
_GZIP_STARTS = (b"\x1f\x8b", b"\x1f")
_KINDS = {kind.__struct_config__.tag for kind in get_args(AnyRecord)}


class _Envelope(msgspec.Struct):
    kind: str
    format: int | None = None


_decode_record = msgspec.json.Decoder(AnyRecord).decode
_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class Part(NamedTuple):
    path: str
    header: Header | None  # None if the file was cut within it


def open_part(path: str) -> Part | None:
    """None if the file is not of a recording."""
    with contextlib.closing(_lines(path, _HEADER_BYTES)) as lines:
        first = next(lines, b"")
    envelope = _envelope(first)
    if envelope and envelope.kind == "header" and (envelope.format or 0) > FORMAT:
        raise InputError(
            f"{path} is in format {envelope.format}, and this runvitals reads up to {FORMAT}; "
            "upgrade it"
        )
    if isinstance(header := parse_record(first), Header):
        return Part(path, header)
    if not (first := first.rstrip(b"\0")):  # a crash can leave zeros where data was to go
        return Part(path, None) if PART_NAME.fullmatch(os.path.basename(path)) else None
    if not _HEADER_START.startswith(first[: len(_HEADER_START)]):
        return None
    if first.endswith(b"\n") or first.count(b'{"kind":') > 1:
        warn_once(path, f"{path} is skipped: its first line is a damaged header")
        return None
    return Part(path, None)


def read_records(path: str) -> Iterator[Record | None]:
    """Each record, or None for a torn line. Kinds from a later version are passed over."""
    for line in _lines(path, _LINE_BYTES):
        if record := parse_record(line):
            yield record
        elif (envelope := _envelope(line)) is None or envelope.kind in _KINDS:
            yield None


def parse_record(line: bytes) -> Record | None:
    try:
        record: Record = _decode_record(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return record


def _envelope(line: bytes) -> _Envelope | None:
    try:
        return _decode_envelope(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _lines(path: str, limit: int) -> Generator[bytes, None, None]:
    with _open(path) as file, contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] in _GZIP_STARTS else file
        if source.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # from PowerShell
            text = io.TextIOWrapper(source, "utf-16", errors="replace")
            lines = (line.encode() for line in iter(lambda: text.readline(limit), ""))
        else:
            lines = (line for line in iter(lambda: source.readline(limit), b""))
        for line in lines:
            if line := line.removeprefix(codecs.BOM_UTF8).lstrip():
                yield line


def _open(path: str) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except FileNotFoundError:  # its writer has compressed it since we listed the folder
        return open(path + ".gz", "rb")
