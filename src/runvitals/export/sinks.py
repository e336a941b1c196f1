"""What a dashboard is given, and the base of the classes that write to it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from runvitals.analysis.findings import Finding
    from runvitals.recording.format import DeviceRecord, Header


class DataPoint(NamedTuple):
    time: float
    step: int
    figures: dict[str, float]
    run: Any = None  # the dashboard's run that was active when the figures were taken
    devices: "Sequence[DeviceRecord]" = ()
    findings: "Sequence[Finding]" = ()
    is_final: bool = False  # the findings are those that stand at the job's end


class JobDescription(NamedTuple):
    name: str
    label: str  # its node, and its rank where each rank has a recorder
    started: str  # the date and time, usable in a file name
    folder: str
    header: "Header"

    @property
    def title(self) -> str:
        return f"{self.name} on {self.label}"


class Sink:
    """Each dashboard has two sinks. Its `LoopSink`, for `monitor(export=...)`, writes to the run
    that the loop has opened. Its `JobSink`, for `run --export`, opens a run of its own.
    """

    batch = 50  # the most points that one write takes
    tries_again = False  # within a write, so one that fails shows that the dashboard is down
    takes_findings = False
    address: str | None = None  # where a person finds the run, once something has been written

    def active_run(self) -> object:
        """Called on the loop's thread, and stored in each point. None if there is no run."""
        return self.address

    def write(self, points: list[DataPoint]) -> None:
        raise NotImplementedError

    def finish(self, *, has_failed: bool) -> None:
        """Close the run, if the sink has opened one."""
