"""The host and a job through psutil: the source on macOS and Windows, and Linux's fallback."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import psutil

from runvitals.core.snapshot import Metrics, ProcessId
from runvitals.core.text import decode
from runvitals.sources.apple.system import read_footprint
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.helper import is_helper
from runvitals.sources.linux.host import LOAD_METRICS, disk_totals, network_totals
from runvitals.sources.linux.own_process import OWN_NAMES
from runvitals.sources.processes import MEMORY_FIELDS, Job, Launch, Memory, OwnPeaks, Reading, Share

T = TypeVar("T")

_first_peaks: dict[int, int] = {}  # the first peak RSS that was read, by PID


def read_memory() -> Metrics:
    memory = psutil.virtual_memory()
    if memory.total <= 0 or not 0 <= memory.available <= memory.total:
        raise Unavailable(f"psutil reports {memory.available} of {memory.total} bytes available")
    # On Linux, psutil before 7.1 has another formula for "used".
    used = memory.total - memory.available if sys.platform == "linux" else memory.used
    metrics: Metrics = {
        "host.memory.total_bytes": memory.total,
        "host.memory.available_bytes": memory.available,
        "host.memory.used_bytes": used,
    }
    with contextlib.suppress(OSError, RuntimeError, RuntimeWarning):
        swap = psutil.swap_memory()
        metrics |= {"host.swap.total_bytes": swap.total, "host.swap.used_bytes": swap.used}
    return metrics


def read_cpu() -> Metrics:
    if not (cores := psutil.cpu_count()):
        raise Unavailable("psutil counts no CPU")
    times = psutil.cpu_times()
    busy = sum(getattr(times, name, 0) for name in ("user", "nice", "system", "irq", "softirq"))
    return {"host.cpu.total_cores": cores, "host.cpu.used_seconds": round(busy, 2)}


def read_load() -> Metrics:
    # psutil's imitation on Windows starts a thread and says 0 at first.
    if not hasattr(os, "getloadavg"):
        raise Absent("this system has no load average")
    return dict(zip(LOAD_METRICS, os.getloadavg(), strict=True))


def read_io() -> Metrics:
    disks = psutil.disk_io_counters(perdisk=True, nowrap=False)
    return disk_totals({name: (disk.read_bytes, disk.write_bytes) for name, disk in disks.items()})


def read_network() -> Metrics:
    nics = psutil.net_io_counters(pernic=True, nowrap=False)
    return network_totals({name: (nic.bytes_recv, nic.bytes_sent) for name, nic in nics.items()})


def read_allowed_cpus(pid: int) -> int | None:
    try:
        return len(psutil.Process(pid).cpu_affinity())
    except AttributeError:  # macOS has no affinity
        return psutil.cpu_count()
    except psutil.Error:
        return None


class PsutilTree:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._boot_time = psutil.boot_time()
        self._members: dict[int, psutil.Process] = {}
        with contextlib.suppress(psutil.NoSuchProcess):
            self._members[job.pid] = psutil.Process(job.pid)

    def read(self) -> list[Reading]:
        readings = self._read_all(self._read_process)
        images = {reading.pid: reading.image for reading in readings.values()}
        for reading in readings.values():
            # psutil does not say who has called exec, but a fork keeps its command and variables.
            reading.forked = bool(reading.image) and images.get(reading.parent_pid) == reading.image
        return list(readings.values())

    def memory(self) -> dict[ProcessId, Memory]:
        return self._read_all(_read_memory)

    def share(self, pid: int) -> Share | None:
        if not psutil.LINUX:
            return None
        info: Any = _optional(lambda: psutil.Process(pid).memory_full_info())
        return Share(info.pss, info.uss) if info and info.pss else None

    def launch(self, pid: int) -> Launch:
        # The command is read last: if there is one, the process was alive for both reads.
        environment = _optional(lambda: psutil.Process(pid).environ()) or {}
        command = _optional(lambda: psutil.Process(pid).cmdline()) or []
        return Launch([decode(word) for word in command], environment)

    def _read_all(self, read: Callable[[psutil.Process], T | None]) -> dict[ProcessId, T]:
        self._refresh()
        readings = {}
        for pid, process in self._members.items():
            with contextlib.suppress(psutil.Error), process.oneshot():
                if pid != self._job.pid and (pid == os.getpid() or process.name() in OWN_NAMES):
                    continue
                if (reading := read(process)) is not None:
                    readings[pid, self._started_seconds(process)] = reading
        return readings

    def _refresh(self) -> None:
        job = self._job
        members = self._members = {pid: p for pid, p in self._members.items() if p.is_running()}
        if job.reaper:
            for orphan in _optional(lambda: psutil.Process(job.reaper).children()) or []:
                if orphan.pid not in job.outsiders:
                    members.setdefault(orphan.pid, orphan)
        # Each search scans the whole host, so only the tops of subtrees are searched from.
        for top in [p for p in members.values() if _optional(p.ppid) not in members]:
            with contextlib.suppress(psutil.Error):
                for descendant in top.children(recursive=True):  # parents first
                    if descendant.pid not in members and self._is_of_the_job(descendant):
                        members[descendant.pid] = descendant

    def _is_of_the_job(self, descendant: psutil.Process) -> bool:
        parent = _optional(descendant.ppid) or 0
        return parent in self._members and not is_helper(descendant.pid, parent, self.launch)

    def _started_seconds(self, process: psutil.Process) -> float:
        return round(process.create_time() - self._boot_time, 2)

    def _read_process(self, process: psutil.Process) -> Reading:
        reading = Reading(
            pid=process.pid,
            parent_pid=process.ppid(),
            started_seconds=self._started_seconds(process),
            name=decode(process.name()),
            ended=process.status() == psutil.STATUS_ZOMBIE,
        )
        if times := _optional(process.cpu_times):
            reading.cpu_seconds = round(times.user + times.system, 2)
            reading.children_cpu_seconds = times.children_user + times.children_system
        if not reading.ended:
            _add_figures(reading, process)
        return reading


def read_own_peaks() -> OwnPeaks:
    process = psutil.Process()
    memory = process.memory_info()
    return OwnPeaks(memory.rss, memory.vms, process.num_threads(), _own_peak_rss(memory), None)


def _own_peak_rss(memory: object) -> int | None:
    if psutil.WINDOWS:
        return getattr(memory, "peak_wset", None)
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if psutil.MACOS:
        return peak
    # On Linux it starts at the peak of whatever launched us, so only a rise is our own.
    return peak * 1024 if peak > _first_peaks.setdefault(os.getpid(), peak) else None


def _add_figures(reading: Reading, process: Any) -> None:
    # This is read before the memory, or a fork that exits in between would seem to own its pages.
    if psutil.POSIX and (command := _optional(process.cmdline)):
        reading.image = hash((*command, *(_optional(process.environ) or {}).items()))
    if (memory := _optional(process.memory_info)) and memory.vms:
        reading.rss_bytes, reading.vms_bytes = memory.rss, memory.vms
        reading.footprint_bytes = read_footprint(process.pid)
        reading.peak_rss_bytes = getattr(memory, "peak_wset", None)
        reading.shared_bytes = getattr(memory, "shared", None)
        if reading.shared_bytes is not None:
            reading.anonymous_bytes = max(0, memory.rss - reading.shared_bytes)
    elif memory:
        reading.exiting = True
    if psutil.POSIX:
        reading.open_files = _optional(process.num_fds)
    reading.threads = _optional(process.num_threads)
    reading.open_files_limit = _soft_limit(process, "RLIMIT_NOFILE")
    reading.file_size_limit_bytes = _soft_limit(process, "RLIMIT_FSIZE")
    reading.vms_limit_bytes = _soft_limit(process, "RLIMIT_AS")
    if io := _optional(lambda: process.io_counters()):
        reading.read_bytes, reading.written_bytes = io.read_bytes, io.write_bytes


def _read_memory(process: psutil.Process) -> Memory | None:
    info = process.memory_info()
    values = dict(zip(info._fields, info, strict=True))
    if psutil.LINUX:  # always 0 there, and psutil 8 drops them
        values = {"lib": 0, "dirty": 0} | values
    return tuple(map(values.get, MEMORY_FIELDS)) if info.vms else None


def _soft_limit(process: psutil.Process, name: str) -> int | None:
    limits = _optional(lambda: process.rlimit(getattr(psutil, name)))
    return limits[0] if limits and limits[0] >= 0 else None


def _optional(read: Callable[[], T]) -> T | None:
    """None for what is denied, gone, or not offered on this system."""
    try:
        return read()
    except (psutil.Error, OSError, AttributeError, NotImplementedError):
        return None
