"""What can happen in a stream. The timeline orders events by what they say of themselves here."""

from collections.abc import Iterable
from typing import ClassVar

import msgspec

from runvitals.analysis.case import Case
from runvitals.analysis.chains import Fault
from runvitals.analysis.signatures import Origin
from runvitals.analysis.stack_groups import Member, StackGroup
from runvitals.recording.rollup import Life, OomKill
from runvitals.recording.stops import SlurmNotice

# No rank dies of these for having lost a peer. It may of SIGABRT, from a collective's watchdog.
_SPONTANEOUS_SIGNALS = ("SIGKILL", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")


class _Assessment(msgspec.Struct, kw_only=True, eq=False):
    """A class of its own, so that only these fields of an event are keyword-only."""

    could_be_fatal: bool = False  # the job failed or hung, and this may be why
    is_notable: bool = False  # it is an incident even if the job got over it
    raised_t: float | None = None  # when the exception behind it was raised, if that is known


class TimelineEvent(_Assessment):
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

    @property
    def is_secondary(self) -> bool:
        """Whether it shows by itself that something else came first."""
        return False

    @property
    def is_certain(self) -> bool:
        """Whether, if it came first, it shows that the fault lies in its own stream."""
        return self.is_spontaneous


class JobError(TimelineEvent):
    """An exception. `t` is when it was first seen, which may be after a slow clean-up."""

    fault: Fault
    # As in `Error.how`; or "handling" if stacks showed it, or "printed" if it was read from stderr.
    how: str
    life: Life | None  # None if stderr does not show who printed it
    thread_name: str | None = None
    own_rank: int | None = None  # as torch has it, since a launcher may set no variable for it
    worker: Life | None = None  # that first raised it, or whose loss it tells of
    followed_by: "JobError | None" = None  # of the process that then lacked its thread or worker
    is_echo: bool = False  # a launcher raised again what its child has reported
    was_restarted: bool = False

    @property
    def pid(self) -> int | None:
        return self.life.process.pid if self.life else None

    @property
    def role(self) -> str | None:
        return self.life.process.role if self.life else None

    @property
    def rank(self) -> int | None:
        """Its process's rank, which a rank's workers and helpers have too."""
        given = self.life.process.rank if self.life else None
        return self.own_rank if given is None else given

    @property
    def is_of_a_rank(self) -> bool:
        return self.own_rank is not None or (self.rank is not None and self.role != "worker")

    @property
    def origin(self) -> Origin:
        return Origin.CHILD if self.is_echo else self.fault.origin

    @property
    def lacked_a_peer(self) -> bool:
        """Whether it says that another rank had gone, or did not come to a collective."""
        return self.origin in (Origin.PEER, Origin.TIMEOUT)

    @property
    def is_spontaneous(self) -> bool:
        return self.origin is Origin.OWN

    @property
    def is_secondary(self) -> bool:
        return self.origin is Origin.CHILD or self.lacked_a_peer

    @property
    def is_certain(self) -> bool:
        return self.origin in (Origin.OWN, Origin.OWN_OR_CHILD, Origin.STOP)


def ranks_of(errors: Iterable[JobError]) -> list[int]:
    return sorted({each.rank for each in errors if each.rank is not None})


class Absence(TimelineEvent):
    """A collective timed out, because some ranks did not come to it."""

    timeouts: list[JobError]
    absent: list[Member]  # empty if the record does not show which
    groups: list[StackGroup]

    @property
    def is_certain(self) -> bool:
        return bool(self.absent)


class Death(TimelineEvent):
    """A process ended, and is not known to have exited with 0."""

    life: Life
    signal: str | None = None
    exit_code: int | None = None
    step: int | None = None
    was_restarted: bool = False  # a launcher started its rank again
    was_survived: bool = False  # it was restarted, or the job went on for too long without it
    error: JobError | None = None  # that it ended of

    @property
    def role(self) -> str:
        return self.life.process.role

    @property
    def rank(self) -> int | None:
        """The rank that it is. None for a rank's workers and helpers."""
        return self.life.process.rank if self.role in ("main", "rank") else None

    @property
    def is_unexplained(self) -> bool:
        """Whether its status was not seen, so that it may even have exited with 0."""
        return self.signal is None and self.exit_code is None

    @property
    def is_an_error_of_a_rank(self) -> bool:
        """Whether a rank exited or aborted, as it does on an error of its own or a lost peer."""
        return self.rank is not None and (self.exit_code is not None or self.signal == "SIGABRT")

    @property
    def is_spontaneous(self) -> bool:
        return self.signal in _SPONTANEOUS_SIGNALS

    @property
    def is_secondary(self) -> bool:
        return self.error is not None and self.error.could_be_fatal

    @property
    def is_certain(self) -> bool:
        """Whether it is no mere victim. One exits like any other rank, and may do so first."""
        if self.error:
            return self.error.is_certain
        timeline = self.case.timeline
        ranks = {rank for case in timeline.cases for rank in case.stream.trainers}
        if not self.is_an_error_of_a_rank or (ranks <= {self.rank} and not self.rank):
            return True
        if self.signal:
            crashes = self.case.history.crashes
            return any(c.pid == self.life.process.pid and c.is_in_python_thread for c in crashes)
        # Its probe saw no error. But a victim may catch one, so it must be alone in leaving so.
        others = (each for each in timeline.select(Death) if each is not self and not each.error)
        are_alike = any(each.is_an_error_of_a_rank and not each.was_restarted for each in others)
        trainer = self.case.stream.trainers.get(self.rank or 0, self.life)
        return trainer.process.has_probe and not are_alike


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


class Stop(TimelineEvent):
    """The job was told to stop, or its scheduler ended it."""

    signal: str | None = None
    notice: SlurmNotice | None = None
    script_ended: bool = False
    is_at_deadline: bool = False

    @property
    def is_for_memory(self) -> bool:
        return self.notice is not None and self.notice.reason == "memory"

    @property
    def is_by_scheduler(self) -> bool:
        """Whether the scheduler is known to have stopped it, other than for a task's failure."""
        if self.notice:
            return self.notice.reason not in ("step_cancelled", "task_failure")
        return self.is_at_deadline


class Silence(TimelineEvent):
    """The stream stops with no ending."""


class FailedEnd(TimelineEvent):
    """The stream's command failed, and none of its other events can be why."""

    @property
    def is_certain(self) -> bool:
        return not any(case.stream.trainers for case in self.case.timeline.cases)
