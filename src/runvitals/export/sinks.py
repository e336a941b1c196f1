"""What a dashboard is given, and the base of the classes that write to it."""

from typing import Any, NamedTuple


class DataPoint(NamedTuple):
    time: float
    step: int
    figures: dict[str, float]
    run: Any = None  # the dashboard's run that was active when the figures were taken


class JobDescription(NamedTuple):
    title: str
    label: str  # its node, and its rank where each rank has a recorder
    started: str  # the date and time, usable in a file name
    folder: str


class Sink:
    """Each dashboard has two. Its `LoopSink`, for `monitor(export=...)`, writes to the run that
    the loop has opened. Its `JobSink`, for `run --export`, opens a run of its own.
    """

    batch = 50  # the most points that one write takes
    address: str | None = None  # where a person finds the run, once something has been written

    def active_run(self) -> object:
        """Called on the loop's thread, and stored in each point. None if there is no run."""
        return self.address

    def write(self, points: list[DataPoint]) -> None:
        raise NotImplementedError

    def finish(self, *, has_failed: bool) -> None:
        """Close the run, if the sink has opened one."""
