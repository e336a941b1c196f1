"""One reading of a machine and of a job on it. A value that is unknown is absent, never zero."""

from collections.abc import Mapping

import msgspec

Metrics = dict[str, float]
ProcessId = tuple[int, float]

IMPOSSIBLE = 2**62  # no counter gets here honestly; cgroup v1 spells "no limit" this way


def known(values: Mapping[str, float | None]) -> Metrics:
    return {name: value for name, value in values.items() if value is not None}


class Process(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One process of a job. The catalogue says what each figure means."""

    pid: int
    parent_pid: int
    started_seconds: float
    name: str
    role: str
    rank: int | None = None
    rss_bytes: int | None = None
    vms_bytes: int | None = None
    shared_bytes: int | None = None
    anonymous_bytes: int | None = None
    shmem_bytes: int | None = None
    swap_bytes: int | None = None
    pss_bytes: int | None = None
    private_bytes: int | None = None
    footprint_bytes: int | None = None
    device_memory_bytes: int | None = None
    peak_rss_bytes: int | None = None
    cpu_seconds: float | None = None
    threads: int | None = None
    open_files: int | None = None
    open_files_limit: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    minor_faults: int | None = None
    major_faults: int | None = None
    watched_seconds: float | None = None
    input_wait_seconds: float | None = None
    lock_wait_seconds: float | None = None
    wakeups: int | None = None
    file_size_limit_bytes: int | None = None
    vms_limit_bytes: int | None = None
    cpu_wait_seconds: float | None = None

    @property
    def id(self) -> ProcessId:
        """PIDs are reused, so a process is known by its start time too."""
        return self.pid, self.started_seconds


class Device(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An accelerator that a job may use. The catalogue says what each metric means."""

    id: str
    kind: str
    index: int | None = None  # as in `cuda:0`; None if the job was not started with it in view
    name: str
    unified: bool  # its memory is the host's, and must not be added to it
    used_by_job: bool | None = None
    metrics: Metrics
    missing: dict[str, str]


class Skipped(msgspec.Struct, omit_defaults=True):
    source: str
    reason: str
    code: str | None = None  # a `Reason`


class Origin(msgspec.Struct, omit_defaults=True):
    """Which source gave a group of metrics, and why better ones did not."""

    source: str | None
    age_seconds: float
    skipped: list[Skipped]
    notes: list[str] = []
    code: str | None = None  # for a limit, its `LimitSource`


class Snapshot(msgspec.Struct, kw_only=True):
    format: int = 1
    node: str
    time: float
    metrics: Metrics
    processes: list[Process] = []
    devices: list[Device] = []
    missing: dict[str, str] = {}
    missing_codes: dict[str, str] = {}  # the `Reason` for `devices`
    sources: dict[str, Origin]
