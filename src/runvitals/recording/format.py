"""The records of a recording, one to a line of JSON. docs/reference/recording-format.md has them.

`t` is always seconds since the recording's start, on a clock that never steps.
"""

from typing import Annotated, Literal

import msgspec

from runvitals.core.snapshot import Skipped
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


class Machine(msgspec.Struct):
    system: str  # as `uname -srm` prints it
    page_bytes: Annotated[int, msgspec.Meta(ge=1, le=1 << 30)]
    boot: str | None = None  # all processes of one boot share a monotonic clock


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
    version: str | None = None  # of runvitals
    machine: Machine | None = None
    monotonic: Seconds | None = None  # that machine's clock at `time`
    run: str | None = None  # the launcher's id for this try of the job, alike on every node
    launch: str | None = None  # which of the run's commands, such as a Slurm step
    sequence: int | None = None  # higher than that of every stream that was in the folder before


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
    codes: dict[str, str] = {}  # each limit's `LimitSource`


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


class Cache(Record, tag="cache"):
    """A roll-up of all earlier parts. Only the code of its version need understand `state`."""

    version: int
    samples: int
    state: msgspec.Raw
