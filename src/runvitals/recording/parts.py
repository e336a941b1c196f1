"""Finds the files of a recording, and tells by its header which part of which stream each is."""

import contextlib
import os
import re
from typing import Any, NamedTuple

import msgspec

from runvitals.core.errors import InputError, reason_for
from runvitals.recording.folders import PART_NAME
from runvitals.recording.format import (
    FORMAT,
    PACKED_FORMAT,
    Header,
    ProcessRecord,
    Record,
    SampleRecord,
)
from runvitals.recording.reader import first_lines, parse_line, salvage_line

_HEADER_BYTES = 1 << 20
_HEADER_START = b'{"kind":"header"'
_LINES_FOR_SALVAGE = 12


class Part(NamedTuple):
    path: str
    header: Header | None  # None if no record in the file can be read
    damage: str | None = None


def find_parts(path: str) -> list[Part]:
    try:
        return list(filter(None, map(open_part, list_files(path))))
    except OSError as error:
        raise InputError(f"cannot read {reason_for(error)}") from None


def has_other_commands(own: Header, folder: str | None) -> bool:
    """Whether the folder has another command of the same Slurm job, by the headers alone."""

    def is_another(other: Header) -> bool:
        is_alike = (other.run, other.mode) == (own.run, own.mode) and other.stream != own.stream
        has_same_node_and_rank = (other.node, other.rank) == (own.node, own.rank)
        return is_alike and (has_same_node_and_rank or other.launch != own.launch)

    with contextlib.suppress(InputError, OSError):
        parts = map(open_part, list_files(folder) if folder and own.job else [])
        return any(part and part.header and is_another(part.header) for part in parts)
    return False


def list_files(path: str) -> list[str]:
    """The files that may be parts. One that is being compressed is listed once."""
    if os.path.isfile(path):
        return [path]
    names = {name for name in os.listdir(path) if name.endswith((".jsonl", ".jsonl.gz"))}
    paths = (os.path.join(path, name) for name in sorted(names) if name + ".gz" not in names)
    return [each for each in paths if os.path.isfile(each) or os.path.isfile(each + ".gz")]


def open_part(path: str) -> Part | None:
    """None if the file is not of a recording."""
    first = b"".join(first_lines(path, 1, _HEADER_BYTES))
    header = next((each for each in parse_line(first) or [] if isinstance(each, Header)), None)
    fields = {"format": header.format} if header else _readable_fields(first)
    if fields.get("format", FORMAT) > PACKED_FORMAT:
        raise InputError(
            f"{path} is in format {fields['format']}, and this runvitals reads up to "
            f"{PACKED_FORMAT}; upgrade it"
        )
    if header:
        return Part(path, header)
    lines = first_lines(path, _LINES_FOR_SALVAGE, _HEADER_BYTES)
    if found := [record for line in lines for record in salvage_line(line)]:
        damage = "its header is damaged" if fields else "its beginning is missing"
        return Part(path, _salvaged_header(path, fields, found), damage)
    first = first.rstrip(b"\0")  # a crash can leave zeros where data was to go
    is_cut_in_its_header = _HEADER_START.startswith(first[: len(_HEADER_START)]) and len(lines) < 2
    if PART_NAME.fullmatch(os.path.basename(path)) or (first and is_cut_in_its_header):
        return Part(path, None, None if is_cut_in_its_header else "none of it can be read")
    return None


def _readable_fields(line: bytes) -> dict[str, Any]:
    """Each field of a damaged header that can still be read."""
    import json  # here, since a recorder does not need it

    text = line.decode(errors="replace")
    fields: dict[str, Any] = {}
    if not re.search('"(header|interval_seconds)"', text):  # it is some other record
        return fields
    for field in msgspec.structs.fields(Header):
        if found := re.search(rf'"{field.name}":\s*(?=.)', text):
            with contextlib.suppress(ValueError, RecursionError, msgspec.ValidationError):
                value, end = json.JSONDecoder().raw_decode(text, found.end())
                is_whole = text[end : end + 1] in (",", "}")  # else a number was cut short
                if is_whole and not (isinstance(value, str) and "\ufffd" in value):
                    fields[field.name] = msgspec.json.decode(json.dumps(value), type=field.type)
    return fields


def _salvaged_header(path: str, fields: dict[str, Any], records: list[Record]) -> Header:
    """What the header no longer tells is taken from the file's name and its first records."""
    name = os.fsencode(os.path.basename(path)).decode(errors="replace")
    named = PART_NAME.fullmatch(name)
    stream, part = (named["stream"], int(named["part"])) if named else (name, 0)
    node = re.sub(r"-\d{8}-\d{6}-\w+$", "", stream)
    header = Header(FORMAT, stream, part, node, "watch", [], 0, os.path.getmtime(path), 1.0)
    if samples := [each for each in records if isinstance(each, SampleRecord)]:
        header.time = round(samples[0].time - samples[0].t, 3)
    if len(samples) > 1:
        header.interval_seconds = max(0.01, round(samples[-1].t - samples[-2].t, 2))
    header = msgspec.structs.replace(header, **fields)
    for record in records:
        if isinstance(record, ProcessRecord) and record.role == "main":
            header.pid, header.command = record.pid, header.command or record.command
    return header
