"""What can happen in a stream. The timeline orders events by what they say of themselves here."""

from typing import ClassVar

import msgspec

from runvitals.analysis.case import Case
from runvitals.recording.rollup import Life, OomKill

# No rank dies of these for having lost a peer. It may of SIGABRT, from a collective's watchdog.
_SPONTANEOUS_SIGNALS = ("SIGKILL", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")


class _Weight(msgspec.Struct, kw_only=True, eq=False):
    could_be_fatal: bool = False  # the job failed or hung, and this may be why
    is_notable: bool = False  # it is an incident even if the job got over it
    raised_t: float | None = None  # when the exception behind it was raised, if that is known


class TimelineEvent(_Weight):
    case: Case
    t: float  # since its own stream began
    can_follow: ClassVar[bool] = True  # it may be the aftermath of another event

    @property
    def time(self) -> float:
        """On the clock that all streams share."""
        return self.case.start_time + self.t

    @property
    def is_spontaneous(self) -> bool:
        """Whether no failure on another node can have brought it about."""
        return not self.can_follow


class Death(TimelineEvent):
    """A process ended, and is not known to have exited with 0."""

    life: Life
    signal: str | None = None
    exit_code: int | None = None
    step: int | None = None
    was_restarted: bool = False  # a launcher started its rank again
    was_survived: bool = False  # it was restarted, or the job went on for too long without it

    @property
    def role(self) -> str:
        return self.life.process.role

    @property
    def rank(self) -> int | None:
        """None for a rank's workers and helpers."""
        return self.life.process.rank if self.role in ("main", "rank") else None

    @property
    def is_unexplained(self) -> bool:
        return self.signal is None and self.exit_code is None

    @property
    def is_an_error_of_a_rank(self) -> bool:
        """As when it has lost a peer. A collective's watchdog, and torch's clean-up, may abort."""
        return self.rank is not None and (self.exit_code is not None or self.signal == "SIGABRT")

    @property
    def is_spontaneous(self) -> bool:
        return self.signal in _SPONTANEOUS_SIGNALS


class OutOfMemory(TimelineEvent):
    """The kernel counted an OOM kill, and this process died of it."""

    kill: OomKill
    victim: Death | None
    can_follow = False


class Stall(TimelineEvent):
    """The job made no progress from then until its end."""

    seconds: float
    is_idle: bool  # or it was busy, but made no step
    has_steps: bool
    is_stuck: bool = False  # its stacks show as much


class Silence(TimelineEvent):
    """The stream stops with no ending."""


class FailedEnd(TimelineEvent):
    """The stream's command failed, and none of its other events can be why."""
