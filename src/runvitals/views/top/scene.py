"""What there is to show at one moment. A scene is never changed, so threads can share it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from runvitals.analysis.findings import Finding
from runvitals.core.snapshot import Metrics, Snapshot


class TrailPoint(NamedTuple):
    t: float
    figures: Metrics


class Trail(NamedTuple):
    """The last few readings, meant to be `step_seconds` apart."""

    step_seconds: float
    points: tuple[TrailPoint, ...] = ()


class ProcessRow(NamedTuple):
    """A process of the job."""

    pid: int
    parent_pid: int | None
    name: str
    role: str
    rank: int | None
    command: list[str]
    figures: Metrics  # as the catalogue names them, with `cores` and `common_bytes`
    has_ended: bool = False


class NodeView(NamedTuple):
    """A machine, or what one recorder saw of it."""

    key: str
    name: str
    status: str  # as of a cluster's node, or the outcome of a recording
    snapshot: Snapshot | None
    trail: Trail
    age_seconds: float | None = 0.0
    remark: str = ""
    when: str = "the last that were read"  # which figures these are, if not current
    members: Sequence[ProcessRow] | None = None  # None where there is no job
    pss_age_seconds: float | None = None
    peak_bytes: float | None = None

    @property
    def is_current(self) -> bool:
        return self.status in ("ok", "running")


class Scene(NamedTuple):
    title: str
    places: list[NodeView]
    is_a_list: bool = False  # even of one place
    headline: str = ""
    is_saved: bool = False  # its statuses and ages are those of some time ago
    has_ended: bool = False
    has_failed: bool = False
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    trouble: str = ""  # why it is out of date


class Subject(Protocol):
    interval_seconds: float

    def read(self) -> Scene:
        """May be slow, and may raise. Calls never overlap."""
