"""A roll-up: what summaries and rules need of a stream's frames, in bounded size.

It is stored only as a cache or a bookmark. Raise VERSION whenever `fold/` would give another
result, and stored ones are folded again. Where their samples have been deleted they are all that
is left, so give a new field a default, and never change the type of one.
"""

from typing import Annotated

import msgspec

from runvitals.core.disks import Disk
from runvitals.recording.diagnostics import Crash, Holders, LastWords, Stacks
from runvitals.recording.events import Error, Raised, Step, Waited
from runvitals.recording.format import (
    Deadline,
    DeathRecord,
    DeviceRecord,
    End,
    Number,
    ProcessRecord,
    Seconds,
)
from runvitals.recording.series import Histogram, Trace, Whole
from runvitals.recording.stops import SlurmOutput, StopRecord

VERSION = 9


class Span(msgspec.Struct, array_like=True):
    first: Number
    min: Number
    max: Number
    last: Number


class Peak(msgspec.Struct):
    t: Seconds
    bytes: Number
    basis: str  # "pss", "footprint", "estimate" or "high_water_mark"
    file_bytes: Number | None
    pid: Whole | None = None  # whose high-water mark rose most
    step: Whole | None = None
    phase: str | None = None
    copied_bytes: Number = 0

    @property
    def held_bytes(self) -> float:
        """Without mapped files, which the kernel can drop."""
        return self.bytes - (self.file_bytes or 0)


class Unconfirmed(msgspec.Struct):
    """The estimates since PSS was last read, and the peaks as they were before those."""

    surest: Peak  # the highest if what forks may have copied is left out
    since: Seconds
    peak_before: Peak | None
    held_peak_before: Number


class PeakBounds(msgspec.Struct):
    """The bounds of the peak without mapped files.

    A sample is "open" while a later one may still narrow its upper bound.
    """

    lower: Number = 0
    upper: Number = 0
    final: Number = 0  # the upper bound of the samples that are no longer open
    open_upper: Number = 0
    open_uncopied: Number = 0  # the highest open total, less what forks have copied


class Life(msgspec.Struct, omit_defaults=True):
    """One process, from when it was first seen."""

    process: ProcessRecord
    highest: dict[str, Number] = {}
    exited: bool = False
    exit_t: Seconds | None = None
    last_phase: str | None = None
    first_cpu_seconds: Number | None = None  # when its waits for a core were first known
    last: dict[str, Number] = {}
    traces: dict[str, Trace] = {}


class Integral(msgspec.Struct, array_like=True):
    """Of a figure over time."""

    area: Annotated[float, msgspec.Meta(ge=-1e40, le=1e40)]
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e20)]


class DeviceLife(msgspec.Struct, omit_defaults=True):
    device: DeviceRecord
    highest: dict[str, Number] = {}
    integrals: dict[str, Integral] = {}
    energy_joules: Number | None = None  # the sum of the counter's rises
    energy_counter: Number | None = None
    traces: dict[str, Trace] = {}


class DiskLife(msgspec.Struct):
    disk: Disk  # its latest reading
    traces: dict[str, Trace] = {}


class DeathAtStep(msgspec.Struct, array_like=True):
    death: DeathRecord
    step: Whole | None


class OomKill(msgspec.Struct):
    """A rise in the kernel's count between two samples."""

    after: Seconds
    t: Seconds  # by when the count had been read
    count: Whole
    on_host: bool  # no cgroup is visible, so the count is the whole machine's
    before: dict[str, Number]  # figures of the earlier sample


class IdlePeriod(msgspec.Struct, array_like=True):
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
    raised_t: Seconds | None = None  # when an exception left a phase, unless it went on working
    phases: dict[str, PhaseTime] = {}
    phase_since: Seconds | None = None


class PhaseTotal(msgspec.Struct, array_like=True):
    first_t: Seconds
    seconds: Number = 0.0
    peak_t: Seconds = 0.0
    peak_bytes: Number | None = None  # of the whole job


class Stretch(msgspec.Struct, array_like=True, frozen=True):
    """Some steps, and the time that they took."""

    steps: float = 0
    seconds: float = 0.0

    @property
    def step_seconds(self) -> float:
        return self.seconds / (self.steps or 1)

    def __add__(self, other: "Stretch") -> "Stretch":
        return Stretch(self.steps + other.steps, round(self.seconds + other.seconds, 6))

    def __sub__(self, other: "Stretch") -> "Stretch":
        return Stretch(self.steps - other.steps, self.seconds - other.seconds)


class Counters(msgspec.Struct, array_like=True):
    """What may slow steps down, at one sample. All but `held_bytes` add up over time."""

    t: Seconds
    held_bytes: float | None = None
    throttled_periods: float | None = None
    ran_seconds: float | None = None
    core_wait_seconds: float | None = None
    others_cpu_seconds: float | None = None
    gpu_throttled_seconds: float | None = None
    swapped_in_bytes: float | None = None
    memory_wait_seconds: float | None = None
    disk_wait_seconds: float | None = None
    input_wait_seconds: float | None = None


class Milestone(msgspec.Struct, array_like=True):
    """A step, and the loop's totals by then."""

    step: Step
    steady: Stretch
    restarts: Whole
    counters: Counters


class Loop(msgspec.Struct, omit_defaults=True):
    """The job's phases and steps, as one process at a time marked them."""

    samples: int = 0  # fewer than the roll-up's, if that went on from an older version's cache
    pid: Whole | None = None
    phase: str | None = None
    since: Seconds = 0.0  # when it entered that phase
    phases: dict[str, PhaseTotal] = {}  # without the time since `since`
    is_estimate: bool = False  # some changes of phase were too frequent to record
    last_step: Step | None = None
    latest: Stretch | None = None  # between two recorded steps
    stretches: Whole = 0  # how many of those there were
    restarts: Whole = 0  # the counter fell, or another process took it over
    whole: Stretch = Stretch()
    steady: Stretch = Stretch()  # without pauses, as for an evaluation
    spacing_seconds: Number = 0.0  # the least time between milestones
    milestones: list[Milestone] = []

    def seconds_in(self, phase: str, until: float) -> float:
        return self.phases[phase].seconds + max(0, until - self.since) * (phase == self.phase)


_STORED_NAMES = {"deaths": "fates", "idle": "quiet", "longest_idle": "longest_quiet"}


class History(msgspec.Struct, omit_defaults=True, rename=_STORED_NAMES):
    """What findings need beyond the figures of a summary."""

    traces: dict[str, Trace] = {}
    memory_levels: Histogram = msgspec.field(default_factory=Histogram)
    core_levels: Histogram = msgspec.field(default_factory=Histogram)
    deaths: list[DeathAtStep] = []
    kills: list[OomKill] = []
    disks: dict[str, DiskLife] = {}  # by device
    idle: IdlePeriod | None = None  # up to the latest sample
    longest_idle: IdlePeriod | None = None  # of those that ended
    last_step_t: Seconds | None = None
    longest_step_seconds: Number = 0.0
    progress: dict[int, Progress] = {}  # by PID
    loop: Loop = msgspec.field(default_factory=Loop)
    errors: list[Error] = []
    crashes: list[Crash] = []
    stacks: list[Stacks] = []
    resumed_t: Seconds | None = None
    last_words: LastWords | None = None
    holders: list[Holders] = []


class MarkRise(msgspec.Struct, array_like=True, frozen=True):
    """A rise of a process's high-water mark of RSS."""

    bytes: Number = 0
    pid: Whole | None = None
    to_bytes: Number = 0


class PhaseMarks(msgspec.Struct, array_like=True):
    """What a process's high-water marks at its changes of phase have shown."""

    phase: str | None = None  # that it is in
    bytes: Number = 0
    risen_in: str | None = None  # the phase in which the mark last rose
    risen_to_bytes: Number = 0


class Carried(msgspec.Struct, omit_defaults=True):
    """What only the fold needs, so that it goes on from a stored roll-up as if without a break."""

    reading: tuple[Seconds, dict[str, Number]] | None = None  # that rates are taken from
    marks: dict[int, PhaseMarks] = {}  # by PID
    rise: MarkRise = MarkRise()  # the largest since the last sample
    entered: list[str] = []  # phases, since the last sample
    sampled_phase: str | None = None
    traced_ended: list[int] = []  # the lives that have ended and still have traces, oldest first
    lives_kept: Whole = 0  # how many lives were left when small ones were last forgotten


class Rollup(msgspec.Struct, omit_defaults=True):
    t: Seconds = 0.0
    time: Seconds | None = None
    first_t: Seconds | None = None
    samples: int = 0
    spans: dict[str, Span] = {}
    peak: Peak | None = None
    held_peak_bytes: Number | None = None  # the highest peak, less the mapped files of its time
    peak_bounds: PeakBounds | None = None  # the first release recorded none
    unconfirmed: Unconfirmed | None = None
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
    source_codes: dict[str, str] = {}
    step: Whole | None = None
    phase: str | None = None
    phases: dict[int, str] = {}  # by PID, of the thread that runs its loop
    raised: Raised | None = None  # unless the process went on working
    dropped_marks: int = 0
    deadline: Deadline | None = None
    stops: list[StopRecord] = []
    slurm_output: SlurmOutput | None = None
    end: End | None = None
    history: History = msgspec.field(default_factory=History)
    carried: Carried = msgspec.field(default_factory=Carried)

    def last(self, metric: str) -> float | None:
        return span.last if (span := self.spans.get(metric)) else None

    def rise(self, counter: str) -> float | None:
        span = self.spans.get(counter)
        return None if span is None or span.last < span.first else span.last - span.first
