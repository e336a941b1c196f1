"""What every source of process figures provides."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import msgspec

from runvitals.core.snapshot import Process, ProcessId

MEMORY_FIELDS = ("rss", "shared", "vms", "text", "data", "lib", "dirty")

# A process's MEMORY_FIELDS, with None for those that the system lacks.
Memory = tuple[int | None, ...]


class Job(msgspec.Struct, frozen=True):
    """Which processes make up a job: the tree under `pid`, and what a reaper adopts from it."""

    pid: int
    reaper: int | None = None
    outsiders: frozenset[int] = frozenset()  # the reaper's children that are not of the job
    folder: str | None = None  # in a copy of /proc, the main process's may be /proc/self


class Usage(NamedTuple):
    """Bytes of memory, by kind."""

    anonymous: int = 0
    shmem: int = 0
    file: int = 0


class Pool(NamedTuple):
    """What the totals of a group that holds the job, such as its cgroup, say of the job."""

    least: int  # the least anonymous memory that the job can have
    most: int  # the most anonymous memory
    shmem: int  # the most shared memory


class Writes(NamedTuple):
    """Of a process, and of the children that it has waited for."""

    passed_bytes: int = 0  # to write calls, on pipes too
    stored_bytes: int = 0  # that are bound for storage, which tmpfs is not
    write_calls: int = 0


class Reading(Process, kw_only=True):
    """A process, with the facts that totals and roles are worked out from."""

    role: str = "other"
    command: list[str] = []
    forked: bool = False  # it has not called exec, so it began with its parent's pages
    image: int = 0  # changes on exec; forks keep their parent's
    exiting: bool = False  # it is giving up its memory
    has_probe: bool = False  # only a recorder knows
    ended: bool = False  # a zombie: only its CPU time is left
    library_bytes: int = 0  # the code of its shared libraries, resident or not
    children_cpu_seconds: float = 0.0  # of the children that it has waited for
    moved_bytes: int | None = None  # by read and write calls, with those of its reaped children
    writes: Writes | None = None
    tasks_limit: int | None = None  # RLIMIT_NPROC, whether or not it binds
    id: ProcessId = (0, 0.0)  # stored, since a sample asks for it a dozen times

    def __post_init__(self) -> None:
        self.id = self.pid, self.started_seconds

    @property
    def resident(self) -> Usage:
        shared, shmem = self.shared_bytes or 0, self.shmem_bytes or 0
        own = (self.rss_bytes or 0) - shared
        # This is asked of each process at each sample, and `Usage()` takes twice as long.
        return tuple.__new__(Usage, (own if own > 0 else 0, shmem, shared - shmem))


class Ending(NamedTuple):
    monotonic: float
    process: Reading  # as it was first seen
    status: int | None  # as from wait(); None if it was reaped first, before Linux 6.15


class Share(msgspec.Struct, frozen=True):
    """A process's share of the pages that it maps. Costly to read."""

    pss_bytes: int
    private_bytes: int
    pss_anonymous_bytes: int | None = None
    pss_shmem_bytes: int | None = None
    resident: Usage | None = None  # its RSS at the same moment


class Launch(NamedTuple):
    """How a process was started. Empty where that may not be read."""

    command: list[str]
    environment: Mapping[str, str]


class OwnPeaks(NamedTuple):
    """The calling process now, and the kernel's high-water marks where it keeps them."""

    rss_bytes: int
    vms_bytes: int
    threads: int
    peak_rss_bytes: int | None
    peak_vms_bytes: int | None


class Tree(Protocol):
    """A job's processes, parents first. Once seen, a process stays until it is gone."""

    def read(self) -> list[Reading]:
        """An idle process may give the same object again, with all that was added to it."""

    def memory(self) -> dict[ProcessId, Memory]:
        """Only the memory counters of living processes, as cheaply as they can be had."""

    def share(self, pid: int) -> Share | None:
        """None if the process is gone or closed to us. May be called from another thread."""

    def launch(self, pid: int) -> Launch: ...
