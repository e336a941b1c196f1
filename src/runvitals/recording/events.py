"""The records that a job sends of itself."""

from runvitals.recording.format import Record, Seconds
from runvitals.recording.series import Whole


class Event(Record):
    t: Seconds
    pid: Whole


class Step(Event, tag="step"):
    step: Whole
    thread: Whole = 0  # 0 is the main thread


class Phase(Event, tag="phase"):
    name: str  # empty on leaving the outermost
    thread: Whole = 0
    peak_rss_bytes: Whole | None = None  # the high-water mark of the process as the phase changed


class Raised(Event, tag="raised"):
    phase: str  # the innermost that an exception left


class Waited(Event, tag="waited"):
    seconds: Seconds  # for data, in all
    of_seconds: Seconds


STORED: tuple[type[Event], ...] = (Step, Phase, Raised, Waited)
