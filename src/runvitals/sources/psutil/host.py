"""The host's figures through psutil."""

import os
import sys

import psutil

from runvitals.core.snapshot import Metrics
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux.host import LOAD_METRICS
from runvitals.sources.traffic import disk_totals, network_totals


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
    try:
        swap = psutil.swap_memory()
    except (OSError, RuntimeError, RuntimeWarning):
        return metrics
    return metrics | {"host.swap.total_bytes": swap.total, "host.swap.used_bytes": swap.used}


def read_cpu() -> Metrics:
    cores = psutil.cpu_count()
    if not cores:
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
