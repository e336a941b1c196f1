"""What there is to show at one moment. It is never changed, so threads can share it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from runvitals.analysis.findings import Finding
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.views.listing.cache import ListedRun
from runvitals.views.top.history import RecentHistory


class ProcessRow(NamedTuple):
    pid: int
    parent_pid: int | None
    name: str
    role: str
    rank: int | None
    command: list[str]
    figures: Metrics  # from `process_figures`
    has_ended: bool = False
    severity: str = ""  # of the gravest finding that names it
    branch: str = ""  # the lines that join it to its parent in the tree


class NodeView(NamedTuple):
    """A machine, or what one recorder saw of it."""

    key: str
    name: str
    status: str  # a cluster node's status, or a recording's outcome
    history: RecentHistory
    snapshot: Snapshot | None = None
    figures: Metrics = {}  # from `node_figures`
    age_seconds: float | None = 0.0
    remark: str = ""
    when: str = "the last that were read"  # which figures these are, if not current
    processes: Sequence[ProcessRow] | None = None  # None where there is no job
    pss_age_seconds: float | None = None
    peak_bytes: float | None = None

    @property
    def is_current(self) -> bool:
        return self.status in ("ok", "running")

    @property
    def has_a_job(self) -> bool:
        return self.processes is not None


class RunRow(NamedTuple):
    handle: str  # what to give `report` or `top` to name this run
    run: ListedRun


class ScreenData(NamedTuple):
    title: str
    nodes: list[NodeView]
    headline: str = ""
    notes: Sequence[str] = ()
    is_a_list: bool = False  # shown as a table of nodes, even if there is only one
    state: Literal["LIVE", "SAVED", "ENDED"] = "LIVE"  # if saved, its ages are from some time ago
    has_failed: bool = False
    findings: Sequence[Finding] = ()
    trouble: str = ""  # why it is out of date
    runs: Sequence[RunRow] = ()  # live ones, which can be opened


class DataSource(Protocol):
    interval_seconds: float

    def read(self) -> ScreenData:
        """May be slow, and may raise. Calls never overlap."""
