"""What a dashboard's module provides."""

from typing import NamedTuple, Protocol

from runvitals.export.outbox import DataPoint


class InLoop(Protocol):
    """Writes to the run that the job has. Made from a place and a rank, on the loop's thread."""

    batch: int  # the most readings that one write takes

    def active_run(self) -> object:
        """On the loop's thread, for each reading to carry. None if there is none to write to."""

    def write(self, readings: list[DataPoint]) -> None: ...


class RunDescription(NamedTuple):
    """The job that a run of ours is of."""

    title: str
    label: str  # its node, and its rank where each has a recorder
    started: str  # the date and time, fit for a name
    folder: str


class OwnRun(Protocol):
    """A run for a job that knows nothing of us. Made from a place and a `Recorded`."""

    batch: int
    address: str | None  # where a person finds it, once something has been written

    def write(self, readings: list[DataPoint]) -> None: ...

    def finish(self, *, has_failed: bool) -> None: ...
