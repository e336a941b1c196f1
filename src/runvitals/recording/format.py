"""The records of a recording, one to a line of JSON. docs/recording-format.md describes them.

`t` is always seconds since the recording's start, on a clock that never steps.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from runvitals.model.snapshot import Metrics, Skipped
from runvitals.recording.series import Bounded, Histogram, Trace, Whole

FORMAT = 1

Seconds = Annotated[float, msgspec.Meta(ge=-1e10, le=1e10)]
Number = Whole | Bounded


class Record(msgspec.Struct, tag_field="kind", omit_defaults=True):
    pass


class Recorder(msgspec.Struct):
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
    recorder: Recorder | None = None
    host_oom_kills: int | None = None  # before the job started


class Columns(Record, tag="columns"):
    names: list[str]  # later lists only ever add to the end


class Sample(Record, tag="sample"):
    t: Seconds
    time: Seconds
    values: list[Number | None]


class Provenance(Record, tag="sources"):
    t: Seconds
    sources: dict[str, str]
    skipped: dict[str, list[Skipped]]
    missing: dict[str, str]


class Process(Record, tag="process"):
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


class Death(Record, tag="death"):
    """An ending other than exit code 0. With no code and no signal, its status was not seen."""

    t: Seconds
    pid: Whole
    name: str
    parent_pid: Whole
    exit_code: int | None = None
    cause: str | None = None  # the name of the signal


class Device(Record, tag="device"):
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


class Step(Record, tag="step"):
    t: Seconds
    pid: Whole
    step: Whole


class Phase(Record, tag="phase"):
    t: Seconds
    pid: Whole
    name: str  # empty on leaving the outermost


class Raised(Record, tag="raised"):
    t: Seconds
    pid: Whole
    phase: str  # the innermost that an exception left


class Waited(Record, tag="waited"):
    t: Seconds
    pid: Whole
    seconds: Seconds  # for data, in all
    of_seconds: Seconds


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


class Span(msgspec.Struct, array_like=True):
    first: Number
    min: Number
    max: Number
    last: Number


class Peak(msgspec.Struct):
    t: Seconds
    bytes: Number
    basis: str  # "pss", "estimate" or "high_water_mark"
    file_bytes: Number | None
    pid: Whole | None = None  # whose high-water mark rose most
    step: Whole | None = None
    phase: str | None = None


class Life(msgspec.Struct, omit_defaults=True):
    process: Process
    highest: dict[str, Number] = {}
    exited: bool = False
    exit_t: Seconds | None = None
    last_phase: str | None = None
    last: dict[str, Number] = {}
    traces: dict[str, Trace] = {}


class Integral(msgspec.Struct, array_like=True):
    """Of a figure over time."""

    area: Annotated[float, msgspec.Meta(ge=-1e40, le=1e40)]
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e20)]


class DeviceLife(msgspec.Struct, omit_defaults=True):
    device: Device
    highest: dict[str, Number] = {}
    integrals: dict[str, Integral] = {}
    energy_joules: Number | None = None  # the sum of the counter's rises
    energy_counter: Number | None = None
    traces: dict[str, Trace] = {}


class Fate(msgspec.Struct, array_like=True):
    death: Death
    step: Whole | None


class OomKill(msgspec.Struct):
    """A rise in the kernel's count between two samples."""

    after: Seconds
    t: Seconds  # by when the count had been read
    count: Whole
    on_host: bool  # no cgroup is visible, so the count is the whole machine's
    before: dict[str, Number]  # figures of the earlier sample


class Spell(msgspec.Struct, array_like=True):
    """A time in which the job did next to nothing, and its counters as that began."""

    start: Seconds
    seconds: Seconds
    cpu_seconds: Number
    moved_bytes: Number
    held_bytes: Number


class PhaseTime(msgspec.Struct, array_like=True):
    first_t: Seconds
    last_t: Seconds = 0.0
    seconds: Number = 0.0
    entries: Whole = 0


class Progress(msgspec.Struct, omit_defaults=True):
    """What one process's marks add up to."""

    t: Seconds = 0.0  # of the latest
    first_step: Step | None = None
    last_step: Step | None = None
    waited: Waited | None = None
    raised_t: Seconds | None = None  # unless a step has followed
    phases: dict[str, PhaseTime] = {}
    phase_since: Seconds | None = None


class History(msgspec.Struct, omit_defaults=True):
    """What findings need beyond the figures of a summary."""

    traces: dict[str, Trace] = {}
    memory_levels: Histogram = msgspec.field(default_factory=Histogram)
    core_levels: Histogram = msgspec.field(default_factory=Histogram)
    fates: list[Fate] = []
    kills: list[OomKill] = []
    quiet: Spell | None = None  # up to the latest sample
    longest_quiet: Spell | None = None  # of those that ended
    last_step_t: Seconds | None = None
    longest_step_seconds: Number = 0.0
    progress: dict[int, Progress] = {}  # by PID


class Rollup(Record, tag="rollup"):
    """All that a summary needs of the records before it."""

    t: Seconds = 0.0
    time: Seconds | None = None
    first_t: Seconds | None = None
    samples: int = 0
    columns: list[str] = []
    spans: dict[str, Span] = {}
    peak: Peak | None = None
    held_peak_bytes: Number | None = None  # the highest peak, less the mapped files of its time
    bucket_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e12)] = 0.0
    bucket_peaks: dict[int, Number] = {}  # the highest total in each stretch of time
    oom_kills: int = 0
    last_oom_kill: Seconds | None = None
    main_last_seen: Seconds | None = None
    lives: dict[int, Life] = {}
    lives_left_out: int = 0
    devices: dict[int, DeviceLife] = {}
    why_no_devices: str | None = None
    sources: dict[str, str] = {}
    step: Whole | None = None
    phases: dict[int, str] = {}  # by PID, the latest to change last
    raised: Raised | None = None  # unless a step has followed
    dropped_marks: int = 0
    end: End | None = None
    history: History = msgspec.field(default_factory=History)


AnyRecord = (
    Header | Columns | Sample | Provenance | Process | Rows | Exit | Death | Device | DeviceRows
    | Step | Phase | Raised | Waited | Dropped | End | Rollup
)  # fmt: skip


def each_row(rows: Rows | DeviceRows) -> Iterator[tuple[int, Metrics]]:
    """Each id, and its known figures."""
    for key, *values in zip(rows.ids, *rows.columns.values(), strict=False):
        pairs = zip(rows.columns, values, strict=True)
        yield key, {name: value for name, value in pairs if value is not None}


def named(columns: list[str], sample: Sample) -> Metrics:
    pairs = zip(columns, sample.values, strict=False)
    return {name: value for name, value in pairs if value is not None}
