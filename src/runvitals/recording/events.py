"""The records that a job sends of itself."""

from runvitals.recording.format import Record, Seconds
from runvitals.recording.series import Whole


class Step(Record, tag="step"):
    t: Seconds
    pid: Whole
    step: Whole
    thread: Whole = 0  # 0 is the main thread


class Phase(Record, tag="phase"):
    t: Seconds
    pid: Whole
    name: str  # empty on leaving the outermost
    thread: Whole = 0
    peak_rss_bytes: Whole | None = None  # the high-water mark of the process as the phase changed


class Raised(Record, tag="raised"):
    t: Seconds
    pid: Whole
    phase: str  # the innermost that an exception left


class Waited(Record, tag="waited"):
    t: Seconds
    pid: Whole
    seconds: Seconds  # for data, in all
    of_seconds: Seconds
