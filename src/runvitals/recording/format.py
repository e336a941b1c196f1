"""The records of a recording, one to a line of JSON. docs/recording-format.md describes them.

`t` is always seconds since the recording's start, on a clock that never steps.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from runvitals.core.snapshot import Metrics, Skipped
from runvitals.recording.series import Bounded, Whole

FORMAT = 1

Seconds = Annotated[float, msgspec.Meta(ge=-1e10, le=1e10)]
Number = Whole | Bounded


class Record(msgspec.Struct, tag_field="kind", omit_defaults=True):
    pass


class RecorderId(msgspec.Struct):
    pid: Whole
    started_seconds: float
    machine: str


class Header(Record, tag="header"):
    format: int
    stream: str  # one recorder's output, whose files are its parts
    part: int
    node: str
    mode: str
    command: list[str]
    pid: Whole
    time: Seconds
    interval_seconds: Annotated[float, msgspec.Meta(ge=1e-6, le=1e10)]
    rank: Whole | None = None
    recorder: RecorderId | None = None
    host_oom_kills: int | None = None  # before the job started


class Columns(Record, tag="columns"):
    names: list[str]  # later lists only ever add to the end


class SampleRecord(Record, tag="sample"):
    t: Seconds
    time: Seconds
    values: list[Number | None]


class Provenance(Record, tag="sources"):
    t: Seconds
    sources: dict[str, str]
    skipped: dict[str, list[Skipped]]
    missing: dict[str, str]


class ProcessRecord(Record, tag="process"):
    t: Seconds
    id: int
    pid: Whole
    name: str
    role: str
    parent_pid: int | None = None
    started_seconds: float | None = None
    rank: Whole | None = None
    command: list[str] = []


class Rows(Record, tag="rows"):
    t: Seconds
    ids: list[int]
    columns: dict[str, list[Number | None]]


class Exit(Record, tag="exit"):
    t: Seconds
    id: int


class DeathRecord(Record, tag="death"):
    """An ending other than exit code 0. With no code and no signal, its status was not seen."""

    t: Seconds
    pid: Whole
    name: str
    parent_pid: Whole
    exit_code: int | None = None
    cause: str | None = None  # the name of the signal


class DeviceRecord(Record, tag="device"):
    t: Seconds
    id: int
    uuid: str
    type: str
    name: str
    index: Whole | None = None
    unified: bool = False
    used_by_job: bool | None = None
    missing: dict[str, str] = {}


class DeviceRows(Record, tag="device_rows"):
    t: Seconds
    ids: list[int]
    columns: dict[str, list[Number | None]]


class Dropped(Record, tag="dropped"):
    t: Seconds
    marks: int


class Survivor(msgspec.Struct):
    pid: Whole
    name: str


How = Literal["exited", "signalled", "returned", "raised", "gone", "detached"]


class End(Record, tag="end"):
    t: Seconds
    how: How
    exit_code: int | None = None
    signal: int | None = None
    cause: str | None = None  # the name of the signal or of the exception
    survivors: list[Survivor] = []


def each_row(rows: Rows | DeviceRows) -> Iterator[tuple[int, Metrics]]:
    """Each id, and its known figures."""
    for key, *values in zip(rows.ids, *rows.columns.values(), strict=False):
        pairs = zip(rows.columns, values, strict=True)
        yield key, {name: value for name, value in pairs if value is not None}


def named(columns: list[str], sample: SampleRecord) -> Metrics:
    pairs = zip(columns, sample.values, strict=False)
    return {name: value for name, value in pairs if value is not None}
