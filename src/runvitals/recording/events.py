"""The events that a job sends about itself, with `injob.sender.send(tag, **fields)`.

To add a kind, declare its struct and list it in STORED or UNSTORED.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Annotated, ClassVar, Literal

import msgspec

from runvitals.core.allocation import Allocation
from runvitals.core.bounds import Count
from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import ExceptionInfo
from runvitals.recording.format import Seconds, Timed
from runvitals.recording.series import Whole

FULL_SERIES = 10  # all series of a kind together keep at most this many times its `first_kept`
_INPUT_PHASE = lazy_pattern(r"(data|input|batch|fetch)([ _-]?(load(ing|er)?|wait))?", re.IGNORECASE)


class Event(Timed):
    """Between two samples, the recorder keeps only some of each series of events.

    A series is by default the events of one kind from one thread. Kept are its first `first_kept`,
    its latest, and any that raise a peak, each with the one before it.
    """

    first_kept: ClassVar[int] = 0
    most_series: ClassVar[int | None] = None  # beyond these, the oldest lose their latest event

    pid: Count

    def series(self) -> Hashable:
        return self.pid, getattr(self, "thread", 0)

    def peaks(self) -> Sequence[int]:
        return ()


class Step(Event, tag="step"):
    step: Whole
    thread: Whole = 0  # 0 is the main thread, and any other has its `threading.get_ident()`
    total: Whole | None = None  # the step at which the run will be finished


class Phase(Event, tag="phase"):
    first_kept = 200

    name: str  # the innermost that is open on the thread; empty on leaving the outermost
    thread: Whole = 0
    peak_rss_bytes: Count | None = None  # the highest RSS of the process so far

    def peaks(self) -> Sequence[int]:
        return [self.peak_rss_bytes or 0]


def is_input_phase(name: str) -> bool:
    return bool(_INPUT_PHASE.fullmatch(name))


class Raised(Event, tag="raised"):
    phase: str  # the innermost that an exception left


class Error(Event, tag="error"):
    """An exception that the process did not get over, or that it handed to another."""

    first_kept, most_series = 5, 128

    # It ended the main thread or a `multiprocessing` child's work; it ended another thread; the
    # process exited with a failure while handling it; a worker sent it to its parent; or the main
    # thread logged it just before it ended, which may have been with no failure.
    how: Literal["unhandled", "thread", "exit", "forwarded", "logged"]
    chain: Annotated[list[ExceptionInfo], msgspec.Meta(min_length=1)]  # it, and then its causes
    thread_name: str | None = None
    rank: Count | None = None  # as `torch.distributed` gave it then
    seconds_before: Seconds | None = None  # how long before this record it was logged
    exit_code: Count | None = None  # that the process asked for after logging it, if seen

    def series(self) -> Hashable:
        return self.pid, self.how


class Waited(Event, tag="waited"):
    seconds: Seconds  # for data, in all
    of_seconds: Seconds  # the time over which that was measured


class OwnRank(Event, tag="rank"):
    rank: Count  # as `torch.distributed` gives it


class ClearedPeak(Event, tag="peak"):
    first_kept = 200

    rss_bytes: Count  # the kernel's high-water mark, just before a tracker cleared it

    def peaks(self) -> Sequence[int]:
        return [self.rss_bytes]


class Allocated(Event, tag="allocation"):
    first_kept = 200

    allocation: Allocation

    def __post_init__(self) -> None:
        if not all(0 <= each < 2**63 for each in self.peaks()):
            raise ValueError("a recording cannot hold this figure")

    def series(self) -> Hashable:
        return self.pid, self.allocation.kind, self.allocation.ordinal

    def peaks(self) -> Sequence[int]:
        return [each if isinstance(each, int) else 0 for each in self.allocation]


STORED: tuple[type[Event], ...] = (Step, Phase, Raised, Error, Waited)
UNSTORED: tuple[type[Event], ...] = (OwnRank, ClearedPeak, Allocated)  # these feed the sampler
