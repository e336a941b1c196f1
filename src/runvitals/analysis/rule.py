"""All that a rule needs: the case that it reads, its declaration, and the drafts that it gives."""

from collections.abc import Iterator, Sequence
from enum import Enum, Flag, auto
from typing import Generic, NamedTuple, TypeVar

import msgspec

from runvitals.analysis.case import Case as Case
from runvitals.analysis.events import TimelineEvent
from runvitals.core.stacks import StackFrame
from runvitals.recording.rollup import Life


class Scope(Enum):
    STREAM = auto()  # the rule is run on each stream
    NODE = auto()  # likewise, but a node's streams all see the same, so one finding is kept
    ATTEMPT = auto()  # it is run once, on the deciding stream, and reads all through the timeline


class Topic(Flag):
    """What a finding is about, in the terms in which other rules say that they explain it."""

    NONE = 0
    DEATH = auto()
    ERROR = auto()
    OUT_OF_FILES = auto()
    OUT_OF_SHARED_MEMORY = auto()
    OUT_OF_GPU_MEMORY = auto()
    OUT_OF_DISK = auto()
    OUT_OF_THREADS = auto()
    GPU_FAULT = auto()
    SILENCE = auto()
    STALL = auto()
    TIMEOUT = auto()
    OUT_OF_MEMORY = auto()
    LOW_MEMORY = auto()
    SPIKE = auto()
    GROWTH = auto()
    SHARED_GROWTH = auto()
    GPU_GROWTH = auto()
    SWAPPING = auto()
    INPUT_WAIT = auto()
    CPU_WAIT = auto()
    SLOWDOWN = auto()
    SLOWED_BY_CPU = auto()
    SLOWED_BY_GPU = auto()
    SLOWED_BY_INPUT = auto()
    SLOWED_BY_MEMORY = auto()
    MEMORY_PRESSURE = LOW_MEMORY | SWAPPING | SLOWED_BY_MEMORY
    MEMORY_USE = SPIKE | GROWTH | SHARED_GROWTH | SWAPPING | SLOWED_BY_MEMORY


class Evidence(msgspec.Struct, kw_only=True):
    """The fields are the keys of a finding's `evidence` in JSON. What is None is left out."""

    elapsed_seconds: float | None = None  # when it happened, or was complete
    since_seconds: float | None = None  # when it began, if it has held since
    step: int | None = None
    phase: str | None = None
    device: str | None = None
    nodes: list[str] | None = None  # those at fault, where the summary names them or cannot
    file: str | None = None
    line: int | None = None
    function: str | None = None

    def locate(self, frame: StackFrame | None) -> None:
        """Set the file, line and function that the finding points to."""
        if frame:
            self.file, self.line, self.function = frame.file, frame.line, frame.function


_Evidence = TypeVar("_Evidence", bound=Evidence, covariant=True)


class Draft(msgspec.Struct, Generic[_Evidence], frozen=True):
    """A finding as its rule sees it, before it is weighed against the others."""

    case: Case
    is_problem: bool
    summary: str
    details: Sequence[str | None]  # None is left out
    advice: str
    evidence: _Evidence
    at_fault: Sequence[Life] = ()
    event: TimelineEvent | None = None  # that it tells of, which ties it to an incident
    topic: Topic | None = None  # if not its rule's


Drafts = Iterator[Draft[_Evidence]]


class Rule(NamedTuple):
    kind: str
    scope: Scope
    topic: Topic = Topic.NONE
    # A problem of this rule makes a note of what it explains, and removes what it replaces.
    explains: Topic = Topic.NONE
    replaces: Topic = Topic.NONE
    explains_only_its_processes: bool = False
    formerly: str | None = None  # a released kind that it was split from, for `--ignore`
    label: str | None = None  # on the page's time axis, where the kind would read badly
