"""A cgroup's CPU quota and throttling, and the CPUs that a process may run on."""

import contextlib
import os
import re

from runvitals.core.snapshot import Metrics, known
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux.cgroup import Cgroups, Level
from runvitals.sources.linux.parse import count_cpus, field, number


def read_cpu(cgroups: Cgroups) -> Metrics:
    levels = cgroups.levels("cpu")
    quotas = [(quota, level) for level in reversed(levels) if (quota := _quota(level))]
    cores, level = min(quotas, key=lambda pair: pair[0]) if quotas else (None, levels[0])
    stat = level.text("cpu.stat")
    key, per_second = (b"throttled_time ", 1e9) if level.version == 1 else (b"throttled_usec ", 1e6)
    throttled = field(stat, key)
    figures = {
        "cgroup.cpu.limit_cores": cores,
        "cgroup.cpu.periods": field(stat, b"nr_periods "),
        "cgroup.cpu.throttled_periods": field(stat, b"nr_throttled "),
        "cgroup.cpu.throttled_seconds": None if throttled is None else throttled / per_second,
    }
    return known(figures)


def read_allowed_cpus(cgroups: Cgroups, pid: int, process_folder: str) -> int | None:
    if cgroups.files.live:
        try:
            return len(os.sched_getaffinity(pid))
        except ProcessLookupError:  # it ended at once, so we started it and it had ours
            return len(os.sched_getaffinity(0))
    status = cgroups.files.optional(process_folder + "/status")
    if allowed := re.search(rb"^Cpus_allowed_list:(.*)", status, re.MULTILINE):
        return count_cpus(allowed[1])
    with contextlib.suppress(Absent):
        own = cgroups.levels("cpuset")[0]
        for name in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus"):
            if count := count_cpus(own.text(name)):
                return count
    return None


def _quota(level: Level) -> float | None:
    names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if level.version == 1 else ["cpu.max"]
    try:
        words = b" ".join(level.files.reread(level.folder + name) for name in names).split()
    except FileNotFoundError:  # a kernel without bandwidth control
        return None
    if words[:1] in ([b"max"], [b"-1"]):
        return None
    if len(words) == 2 and (quota := number(words[0])) and (period := number(words[1])):
        return quota / period
    raise Unavailable(f"{level.folder}{names[0]} holds no quota that makes sense")
