"""The two classes that each dashboard's module defines, such as `WandbLoopSink`."""

from typing import NamedTuple, Protocol

from runvitals.export.outbox import DataPoint


class JobDescription(NamedTuple):
    title: str
    label: str  # its node, and its rank where each rank has a recorder
    started: str  # the date and time, usable in a file name
    folder: str


class LoopSink(Protocol):
    """For `monitor(export=...)`: writes to the run that the training loop has opened."""

    batch: int  # the most points that one write takes

    def active_run(self) -> object:
        """Called on the loop's thread, and stored in each point. None if there is no run."""

    def write(self, points: list[DataPoint]) -> None: ...


class JobSink(Protocol):
    """For `run --export`: opens a run for a job that knows nothing of runvitals."""

    batch: int
    address: str | None  # where a person finds the run, once something has been written

    def write(self, points: list[DataPoint]) -> None: ...

    def finish(self, *, has_failed: bool) -> None: ...
