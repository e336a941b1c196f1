"""What there is to show at one moment. It is never changed, so threads can share it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from runvitals.analysis.findings import Finding
from runvitals.cluster.state import free_memory, memory_limit
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.views.top.history import RecentHistory, cpu_use, memory_taken


class ProcessRow(NamedTuple):
    pid: int
    parent_pid: int | None
    name: str
    role: str
    rank: int | None
    command: list[str]
    figures: Metrics  # from `process_figures`
    has_ended: bool = False


class NodeView(NamedTuple):
    """A machine, or what one recorder saw of it."""

    key: str
    name: str
    status: str  # a cluster node's status, or a recording's outcome
    snapshot: Snapshot | None
    history: RecentHistory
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

    @property
    def metrics(self) -> Metrics:
        return self.snapshot.metrics if self.snapshot else {}

    @property
    def free_bytes(self) -> int | None:
        return free_memory(self.snapshot) if self.snapshot else None

    @property
    def memory_ratio(self) -> float | None:
        taken = memory_taken(self.snapshot) if self.snapshot else None
        return share_of(taken, memory_limit(self.metrics))

    @property
    def cores(self) -> tuple[float | None, float | None]:
        """In use, and available."""
        return cpu_use(self.metrics, of_a_job=self.has_a_job)


class ScreenData(NamedTuple):
    title: str
    nodes: list[NodeView]
    is_a_list: bool = False  # shown as a table of nodes, even if there is only one
    headline: str = ""
    is_saved: bool = False  # its statuses and ages are those of some time ago
    has_ended: bool = False
    has_failed: bool = False
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    trouble: str = ""  # why it is out of date


class DataSource(Protocol):
    interval_seconds: float

    def read(self) -> ScreenData:
        """May be slow, and may raise. Calls never overlap."""


def share_of(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole
