"""The chains for one job on one machine. A new host or cgroup reader is one more line here."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from runvitals.core.codes import Reason
from runvitals.core.snapshot import IMPOSSIBLE, Metrics, Origin
from runvitals.sampling.chain import Chain, Direct, Link, absent
from runvitals.sources.errors import IN_A_COPY, Unavailable
from runvitals.sources.linux import cgroup_cpu, cgroup_memory, host, pressure, tasks
from runvitals.sources.linux.cgroup import Cgroups
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import clear_own_peak, read_own_peaks
from runvitals.sources.linux.tree import ProcTree
from runvitals.sources.processes import Job, Pool, Tree
from runvitals.sources.space import read_space

T = TypeVar("T")
Read = Callable[[], T]
ReadHost = Callable[[Files], Metrics]


class Sources:
    """For one thread at a time."""

    def __init__(self, job: Job, files: Files) -> None:
        self.job = job
        self.files = files
        self._direct = files.are_in_use
        folder = self.folder = job.folder or f"/proc/{job.pid}"
        cgroups = self._cgroups = Cgroups(files, folder)
        self.proc_tree = ProcTree(files, job, folder)
        # Not `cached_property`: before Python 3.12 it takes a lock that a fork can inherit held.
        self._psutil_tree: Read[Tree] = cache(lambda: _psutil().PsutilTree(job))
        self._launch = cache(lambda: self.tree.launch(job.pid))

        self.memory = self._host("host.memory", host.read_memory, fallback="read_memory")
        self.load = self._host("host.load", host.read_load, fallback="read_load")
        shm = partial(read_space, "host.shm", f"{folder}/root/dev/shm", "/dev/shm")
        # Under another root, statvfs would describe the disk that holds the copy.
        statvfs = Direct(shm) if files.live else absent(*IN_A_COPY)
        self.shm: Chain[Metrics] = Chain("host.shm", {"statvfs": statvfs})
        self.groups = [
            self.load,
            self._host("host.cpu", host.read_cpu, fallback="read_cpu"),
            self._host("host.io", host.read_io, fallback="read_io"),
            self._host("host.network", host.read_network, fallback="read_network"),
            self._host("host.pressure", pressure.read_host_pressure),
            self.shm,
            self._cgroup("cgroup.memory", cgroup_memory.read_memory),
            self._cgroup("cgroup.cpu", cgroup_cpu.read_cpu),
            self._cgroup("cgroup.pids", tasks.read_pids),
            self._cgroup("cgroup.pressure", pressure.read_cgroup_pressure),
        ]
        # These two hold the counts of OOM kills, which a sample reads last.
        self.paging = self._chain("host.paging", partial(host.read_paging, files))
        self.cgroup_oom_kills = self._cgroup("cgroup.memory", cgroup_memory.read_oom_kills)
        self.cgroup_limit = self._cgroup("cgroup.memory", cgroup_memory.read_limit)
        self.cgroup_held = self._cgroup("cgroup.memory", cgroup_memory.read_held)
        allowed_cpus = partial(cgroup_cpu.read_allowed_cpus, cgroups, job.pid, folder)
        self.allowed_cpus = self._chain(
            "CPU affinity", allowed_cpus, lambda: _psutil().read_allowed_cpus(job.pid)
        )
        own_peaks = partial(read_own_peaks, files)
        self.own_peaks = self._chain("processes", own_peaks, lambda: _psutil().read_own_peaks())
        tree, fallback = self.proc_tree, self._psutil_tree
        self.processes = self._chain("processes", tree.read, lambda: fallback().read())
        self.process_memory = self._chain("processes", tree.memory, lambda: fallback().memory())

    @property
    def tree(self) -> Tree:
        """The source that last read the processes."""
        if self._direct and self.processes.source != "psutil":
            return self.proc_tree
        return self._psutil_tree()

    @property
    def environment(self) -> Mapping[str, str]:
        """The job's variables. A launcher may set our own after we have started."""
        started_by_us = self.job.reaper is not None  # and perhaps gone by now
        if started_by_us or (self.files.live and self.job.pid == os.getpid()):
            return os.environ
        return self._launch().environment

    def origin(self, chain: Chain[Metrics]) -> Origin:
        """Where a group last came from, with the version of a cgroup."""
        origin = chain.origin()
        if origin.source == "cgroup":
            origin.source += f" v{self._cgroups.version(chain.topic.removeprefix('cgroup.'))}"
        return origin

    def pool(self, job_pids: set[int]) -> Pool | None:
        """From the job's cgroup, or else from the host, whose other processes are too many."""
        if self._direct and self.files.live:
            with contextlib.suppress(OSError, Unavailable):
                return cgroup_memory.read_pool(self._cgroups, job_pids)
        host = self.memory.read() or {}
        anonymous, shmem = (host.get(f"host.memory.{k}_bytes") for k in ("anonymous", "shared"))
        return Pool(0, int(anonymous), int(shmem or 0)) if anonymous else None

    def clear_own_peak(self) -> bool:
        return self.own_peaks.source == "procfs" and clear_own_peak()

    def _chain(self, topic: str, procfs: Read[T], psutil: Read[T] | None = None) -> Chain[T]:
        links: dict[str, Link[T]] = {"procfs": Direct(procfs)} if self._direct else {}
        if psutil and self.files.live:
            links["psutil"] = Direct(psutil)
        return Chain(topic, links or {"procfs": _not_read("/proc")})

    def _host(self, topic: str, read: ReadHost, fallback: str = "") -> Chain[Metrics]:
        """`fallback` names a function of `sources/portable.py`."""
        psutil = (lambda: _possible(getattr(_psutil(), fallback)())) if fallback else None
        return self._chain(topic, lambda: _possible(read(self.files)), psutil)

    def _cgroup(self, topic: str, read: Callable[[Cgroups], T]) -> Chain[T]:
        link = Direct(partial(read, self._cgroups))
        return Chain(topic, {"cgroup": link if self._direct else _not_read("cgroups")})


def _not_read(what: str) -> Direct[Any]:
    if sys.platform == "linux":
        return absent(f"RUNVITALS_SOURCE has switched {what} off", Reason.SWITCHED_OFF)
    return absent(f"only Linux has {what}", Reason.OTHER_PLATFORM)


def _possible(metrics: Metrics) -> Metrics:
    for name, value in metrics.items():
        if not 0 <= value < IMPOSSIBLE:
            raise Unavailable(f"{name} cannot be {value}")
    return metrics


def _psutil() -> Any:
    """Imported on first use: a healthy Linux never needs psutil."""
    return import_module("runvitals.sources.portable")
