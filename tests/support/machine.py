"""Builds a machine in a folder: only the files that a case is about."""

import os
from pathlib import Path

import runvitals

GIB = 2**30
V1_UNLIMITED = 9223372036854771712


class Machine:
    def __init__(self, version=2, group="/job/task", ram=256 * GIB, available=200 * GIB):
        self.root, self.version = Path("machine"), version
        self.write("proc/meminfo", meminfo(MemTotal=ram, MemAvailable=available))
        if version == 2:
            self.write("proc/self/cgroup", f"0::{group}\n")
            self.mounts("/ /sys/fs/cgroup rw - cgroup2 none rw")
        else:
            self.write("proc/self/cgroup", f"4:memory:{group}\n3:cpu,cpuacct:{group}\n0::/\n")
            self.mounts(
                "/ /sys/fs/cgroup/memory rw - cgroup none rw,memory",
                "/ /sys/fs/cgroup/cpu rw shared:1 - cgroup none rw,cpu,cpuacct",
            )

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else os.fsencode(str(content)))

    def mounts(self, *lines):
        self.write("proc/self/mountinfo", "".join(f"30 20 0:26 {line}\n" for line in lines))

    def memory(self, group, limit=None, anon=0, shmem=0, active=0, inactive=0, above=None):
        usage = anon + shmem + active + inactive
        stat = {"shmem": shmem, "active_file": active, "inactive_file": inactive}
        if self.version == 2:
            files = {"max": limit or "max", "current": usage}
            stat |= {"anon": anon, "file": usage - anon}
        else:
            files = {"limit_in_bytes": limit or V1_UNLIMITED, "usage_in_bytes": usage}
            totals = {f"total_{key}": value for key, value in (stat | {"rss": anon}).items()}
            stat = dict.fromkeys(stat, 0) | totals
            stat["hierarchical_memory_limit"] = above or limit or V1_UNLIMITED
        files["stat"] = "".join(f"{key} {value}\n" for key, value in stat.items())
        for name, content in files.items():
            self.write(f"{self.folder('memory', group)}/memory.{name}", content)

    def cpu(self, group, cores=None, periods=0, throttled=0, seconds=0):
        folder, quota = self.folder("cpu", group), cores and int(cores * 100_000)
        stat = f"nr_periods {periods}\nnr_throttled {throttled}\n"
        if self.version == 2:
            self.write(f"{folder}/cpu.max", f"{quota or 'max'} 100000\n")
            self.write(f"{folder}/cpu.stat", f"{stat}throttled_usec {seconds * 10**6}\n")
        else:
            self.write(f"{folder}/cpu.cfs_quota_us", quota or -1)
            self.write(f"{folder}/cpu.cfs_period_us", 100_000)
            self.write(f"{folder}/cpu.stat", f"{stat}throttled_time {seconds * 10**9}\n")

    def process(self, pid, parent=1, name=b"python", started=100, pss=None, folder=None):
        folder = f"proc/{folder or pid}"
        fields = ["S", parent, *[0] * 15, 1, 0, started, 4096 * 1000, 100, *[0] * 13, 17]
        self.write(
            f"{folder}/stat", b"%d (%s) " % (pid, name) + " ".join(map(str, fields)).encode()
        )
        if pss is not None:
            self.write(
                f"{folder}/status", meminfo(VmSize=2 * pss, VmRSS=pss, RssFile=0, RssShmem=0)
            )
            self.write(f"{folder}/smaps_rollup", meminfo(Pss=pss, Private_Dirty=pss))

    def folder(self, controller, group):
        return f"sys/fs/cgroup{'' if self.version == 2 else '/' + controller}{group}"

    def snapshot(self):
        return runvitals.snapshot(root=self.root)


def meminfo(**sizes):
    return "".join(f"{key}:   {size // 1024} kB\n" for key, size in sizes.items())
