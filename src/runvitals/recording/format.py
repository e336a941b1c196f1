"""The records of a recording, one to a line of JSON. See docs/reference/recording-format.md."""

from typing import Annotated, Literal

import msgspec

from runvitals.core.disks import Disk
from runvitals.core.grant import Grant
from runvitals.core.snapshot import Skipped
from runvitals.recording.series import Bounded, Whole

FORMAT = 1  # of a part as it is written
PACKED_FORMAT = 2  # of one that has blocks, which the first release cannot read
LINE_BYTES = 64 << 20  # a reader takes a longer line for damage
GZIP = 31  # as zlib's `wbits`

Seconds = Annotated[float, msgspec.Meta(ge=-1e10, le=1e10)]
Number = Whole | Bounded


class Record(msgspec.Struct, tag_field="kind", omit_defaults=True):
    pass


class Timed(Record):
    t: Seconds  # since the recording's start, on a clock that never steps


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
    probe: bool | None = None  # whether the recorder was to look inside the job
    torch_allocator: str | None = None  # the job's settings for torch's GPU allocator
    grant: Grant | None = None  # where the job ran, and what it was given there
    job: str | None = None  # the scheduler's id, such as 42, or 20_0 for a task of an array
    array_size: Whole | None = None  # how many tasks that array has
    is_named: bool = False  # the user chose the folder
    name: str | None = None  # as given with --name
    labels: dict[str, str] = {}
    working_folder: str | None = None  # the job's
    commit: str | None = None  # of the git repository that holds that folder


class Columns(Record, tag="columns"):
    names: list[str]  # later lists only ever add to the end


class SampleRecord(Timed, tag="sample"):
    time: Seconds
    values: list[Number | None]


class Provenance(Timed, tag="sources"):
    sources: dict[str, str]
    skipped: dict[str, list[Skipped]]
    missing: dict[str, str]
    codes: dict[str, str] = {}  # each limit's `LimitSource`


class ProcessRecord(Timed, tag="process"):
    id: int
    pid: Whole
    name: str
    role: str
    parent_pid: int | None = None
    started_seconds: float | None = None
    rank: Whole | None = None
    command: list[str] = []
    has_probe: bool = False  # not given for a worker


class Rows(Timed, tag="rows"):
    ids: list[int]
    columns: dict[str, list[Number | None]]


class Exit(Timed, tag="exit"):
    id: int


class DeathRecord(Timed, tag="death"):
    """An ending other than exit code 0. With no code and no signal, its status was not seen."""

    pid: Whole
    name: str
    parent_pid: Whole
    exit_code: int | None = None
    cause: str | None = None  # the name of the signal


class DeviceRecord(Timed, tag="device"):
    id: int
    uuid: str
    type: str
    name: str
    index: Whole | None = None
    unified: bool = False
    used_by_job: bool | None = None
    missing: dict[str, str] = {}


class DeviceRows(Timed, tag="device_rows"):
    ids: list[int]
    columns: dict[str, list[Number | None]]


class Disks(Timed, tag="disks"):
    disks: list[Disk]  # those that are new or have changed


class Dropped(Timed, tag="dropped"):
    marks: int


class Deadline(Timed, tag="deadline"):
    """When the scheduler will end the job. It is written again whenever that changes."""

    time: Seconds  # Unix time
    source: str  # the variable or command that said so
    limit_seconds: Seconds | None = None  # all the time that the job was granted
    is_lifted: bool = False  # the job no longer has a limit


class Survivor(msgspec.Struct):
    pid: Whole
    name: str


How = Literal["exited", "signalled", "returned", "raised", "gone", "detached"]


class End(Timed, tag="end"):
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
