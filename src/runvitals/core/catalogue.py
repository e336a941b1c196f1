"""Every metric, declared once. Its unit is the end of its name.

A meaning is also Prometheus's help, which is read alone, so each names what it measures.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["gauge", "counter", "rate"]


class Metric(NamedTuple):
    name: str
    kind: Kind
    meaning: str
    absent: str = "this system does not report it"
    rate_of: str | None = None
    per: str | None = None  # the counter that a rate is divided by, where that is not time


def _gauge(name: str, meaning: str, **absent: str) -> Metric:
    return Metric(name, "gauge", meaning, **absent)


def _counter(name: str, meaning: str) -> Metric:
    return Metric(name, "counter", meaning)


def _rate(name: str, meaning: str, of: str, per: str | None = None) -> Metric:
    return Metric(name, "rate", meaning, "a rate needs two readings", of, per)


def _allocator(name: str, meaning: str, kind: Kind = "gauge") -> Metric:
    return Metric(f"allocator.{name}", kind, meaning, "the job has given no torch figures for it")


def _pressure(scope: str, whose: str) -> Iterator[Metric]:
    for resource, needed in [("cpu", "a CPU"), ("memory", "memory"), ("io", "I/O")]:
        name, waiting = f"{scope}.pressure.{resource}", f"a task of {whose} waited for {needed}"
        yield _gauge(f"{name}_ratio", f"Share of the last 10 s in which {waiting}.")
        yield _counter(f"{name}_seconds", f"Total time in which {waiting}.")


_RECORDED = "only a recording has it"
_PSS = "PSS (proportional set size)"
_METRICS = [
    _gauge(
        "job.memory.limit_bytes",
        "The job's memory limit: the smallest of host RAM and the cgroup limits. Slurm's "
        "variables stand in when no cgroup limit is visible.",
        absent="neither the host's RAM nor a limit could be read",
    ),
    _gauge(
        "job.memory.headroom_bytes",
        "Memory that the job can still allocate: the least left on the host or under any of its "
        "limits. File cache counts as free; shared memory and swap do not.",
        absent="what counts against the limit could not be read",
    ),
    _gauge(
        "job.memory.used_bytes",
        "Memory of the job's processes, with a page that they share counted once: the sum of "
        f"their {_PSS}, or on macOS of their footprints. runvitals' own processes are left out.",
    ),
    _gauge(
        "job.memory.unreclaimable_bytes",
        "The job's anonymous and shared memory, which the kernel cannot drop. Mapped files, such "
        "as a dataset, are left out.",
    ),
    _gauge("job.memory.anonymous_bytes", "The job's heaps, stacks and tensors, each page once."),
    _gauge(
        "job.memory.estimated",
        f"1 when the job's memory is estimated from cheap counters, 0 when {_PSS} was just read.",
    ),
    _gauge(
        "job.memory.lower_bound_bytes",
        "The least that the job's memory total can be, with mapped files taken as estimated.",
    ),
    _gauge(
        "job.memory.upper_bound_bytes",
        "The most that the job's memory total can be, with mapped files taken as estimated.",
    ),
    _gauge(
        "job.memory.disproved_bytes",
        f"By how much this sample's {_PSS} lowered the estimate of the job's anonymous memory.",
    ),
    _gauge(
        "job.memory.peak_bytes",
        "The job's highest memory total since the previous sample, with any spike that the "
        "kernel's high-water marks prove.",
        absent=_RECORDED,
    ),
    _gauge(
        "job.memory.floor_bytes",
        "The job's anonymous and shared memory, less how far its eight largest processes dipped "
        "since the previous sample.",
        absent=_RECORDED,
    ),
    _gauge(
        "job.memory.copied_bytes",
        "Memory that the job holds twice because pages inherited by fork were written to.",
        absent=_RECORDED,
    ),
    _gauge("job.cpu.limit_cores", "The smaller of the job's CPU quota and the CPUs it may run on."),
    _counter("job.cpu.used_seconds", "CPU time of the job's processes, ended ones included."),
    _rate("job.cpu.used_cores", "Cores that the job keeps busy.", "job.cpu.used_seconds"),
    _counter("job.io.moved_bytes", "Read and written by the job's living processes, pipes too."),
    _gauge("job.processes", "Number of the job's living processes."),
    _gauge(
        "cgroup.memory.limit_bytes",
        "The smallest memory limit of the job's cgroup and its ancestors. The limiting cgroup is "
        "the outermost with this limit, or the job's own when there is none.",
        absent="no cgroup memory limit is visible",
    ),
    _gauge(
        "cgroup.memory.high_bytes",
        "The smallest `memory.high` of the job's cgroup and its ancestors (v2). Past it, the job "
        "is slowed but not killed.",
        absent="no memory.high is visible",
    ),
    _gauge("cgroup.memory.usage_bytes", "Memory of the limiting cgroup, file cache included."),
    _gauge(
        "cgroup.memory.working_set_bytes",
        "Memory of the limiting cgroup less inactive file cache, as Kubernetes shows it.",
    ),
    _gauge("cgroup.memory.anonymous_bytes", "Heaps, stacks and tensors in the limiting cgroup."),
    _gauge("cgroup.memory.shared_bytes", "Shared memory and tmpfs files in the limiting cgroup."),
    _gauge("cgroup.memory.active_file_bytes", "The limiting cgroup's file cache in recent use."),
    _gauge("cgroup.memory.inactive_file_bytes", "File cache that the limiting cgroup drops first."),
    _gauge("cgroup.memory.kernel_bytes", "The limiting cgroup's kernel memory, like page tables."),
    _counter(
        "cgroup.memory.limit_hits",
        "Times that the limiting cgroup reached its memory limit. Routine while files are cached.",
    ),
    _counter("cgroup.memory.oom_kills", "Out-of-memory kills in the job's own cgroup."),
    _gauge("cgroup.memory.swap_used_bytes", "Swap space that the limiting cgroup uses."),
    _gauge(
        "cgroup.memory.swap_limit_bytes",
        "The most swap space that the job's cgroup and its ancestors allow.",
        absent="no cgroup swap limit is visible",
    ),
    _gauge(
        "cgroup.cpu.limit_cores",
        "The smallest CPU quota of the job's cgroup and its ancestors. The limiting cgroup is "
        "the outermost with this quota, or the job's own when there is none.",
        absent="no cgroup CPU quota is visible",
    ),
    _counter("cgroup.cpu.periods", "CPU quota periods in which the limiting cgroup ran."),
    _counter("cgroup.cpu.throttled_periods", "Periods in which the cgroup used up its CPU quota."),
    _counter(
        "cgroup.cpu.throttled_seconds",
        "Time that a CPU quota held the limiting cgroup back, summed over CPUs.",
    ),
    _rate(
        "cgroup.cpu.throttled_ratio",
        "Share of periods in which the limiting cgroup used up its CPU quota.",
        "cgroup.cpu.throttled_periods",
        per="cgroup.cpu.periods",
    ),
    *_pressure("cgroup", "the job's cgroup (v2)"),
    _gauge("host.memory.total_bytes", "The host's RAM."),
    _gauge(
        "host.memory.available_bytes",
        "Memory that the host can allocate without swapping. On kernels without `MemAvailable`, "
        "free memory plus caches.",
    ),
    _gauge("host.memory.used_bytes", "The host's RAM less available; on macOS, active plus wired."),
    _gauge("host.memory.anonymous_bytes", "Heaps, stacks and tensors of all the host's processes."),
    _gauge("host.memory.shared_bytes", "The host's shared memory and tmpfs files, mapped or not."),
    _gauge(
        "host.memory.zfs_cache_bytes",
        "The host's ZFS cache that can be dropped. `job.memory.headroom_bytes` counts it as "
        "free; `host.memory.available_bytes` does not.",
        absent="ZFS is not in use",
    ),
    _gauge("host.swap.total_bytes", "The host's swap space."),
    _gauge("host.swap.used_bytes", "The host's swap space in use."),
    _counter("host.paging.swapped_in_bytes", "Memory that the host has read back from swap."),
    _counter("host.paging.swapped_out_bytes", "Memory that the host has written to swap."),
    _counter("host.paging.oom_kills", "Out-of-memory kills on the host, in any cgroup or none."),
    _gauge("host.cpu.total_cores", "Number of the host's logical CPUs."),
    _counter("host.cpu.used_seconds", "Busy time, summed over the host's CPUs."),
    _rate("host.cpu.used_cores", "Cores that the host keeps busy.", "host.cpu.used_seconds"),
    _gauge("host.load.average_1m", "The host's load average over one minute."),
    _gauge("host.load.average_5m", "The host's load average over five minutes."),
    _gauge("host.load.average_15m", "The host's load average over fifteen minutes."),
    _gauge("host.chip.efficiency_utilisation_ratio", "Busy share of a Mac's efficiency cores."),
    _gauge("host.chip.performance_utilisation_ratio", "Busy share of a Mac's performance cores."),
    _gauge("host.chip.cpu_power_watts", "Power that a Mac's CPU cores draw together."),
    _gauge("host.chip.cpu_temperature_celsius", "Mean temperature of a Mac's CPU cores."),
    _gauge("host.chip.system_power_watts", "Power that a whole Mac draws."),
    *_pressure("host", "the host"),
    _gauge("host.shm.total_bytes", "Size of the job's /dev/shm."),
    _gauge("host.shm.used_bytes", "Space in use in the job's /dev/shm, unlinked files included."),
    _gauge("host.shm.free_bytes", "Space left in the job's /dev/shm."),
    _gauge("host.shm.peak_bytes", "Peak use of /dev/shm since the last sample.", absent=_RECORDED),
    _gauge("host.disk.total_bytes", "Size of the filesystem that holds the job's working folder."),
    _gauge("host.disk.used_bytes", "Space in use on the filesystem of the job's working folder."),
    _gauge("host.disk.free_bytes", "Space that a user can still fill in the job's working folder."),
    _counter("host.io.read_bytes", "Read from the host's physical disks."),
    _counter("host.io.written_bytes", "Written to the host's physical disks."),
    _rate("host.io.read_bytes_per_second", "The host's disk reads.", "host.io.read_bytes"),
    _rate("host.io.written_bytes_per_second", "The host's disk writes.", "host.io.written_bytes"),
    _counter(
        "host.network.received_bytes",
        "Received on the host's network interfaces, without loopback, bridges and bonds.",
    ),
    _counter(
        "host.network.sent_bytes",
        "Sent on the host's network interfaces, without loopback, bridges and bonds.",
    ),
    _rate(
        "host.network.received_bytes_per_second",
        "The host's inbound traffic.",
        "host.network.received_bytes",
    ),
    _rate(
        "host.network.sent_bytes_per_second",
        "The host's outbound traffic.",
        "host.network.sent_bytes",
    ),
]
METRICS = {metric.name: metric for metric in _METRICS}

_PROCESS_METRICS = [
    _gauge("rss_bytes", "The process's resident memory. Shared pages count in full: never sum it."),
    _gauge("vms_bytes", "Size of the process's address space."),
    _gauge("shared_bytes", "The process's resident mapped files and shared memory."),
    _gauge("anonymous_bytes", "The process's resident heap and stacks, with what a fork inherits."),
    _gauge("shmem_bytes", "The process's resident shared memory."),
    _gauge("swap_bytes", "The process's memory that is swapped out."),
    _gauge("pss_bytes", f"The process's last {_PSS}: resident pages, divided among their users."),
    _gauge("private_bytes", f"Pages that no other process maps, when {_PSS} was last read."),
    _gauge("footprint_bytes", "The process's memory on macOS, compressed and Metal's included."),
    _gauge("device_memory_bytes", "Memory that the process holds on all NVIDIA devices."),
    _gauge("peak_rss_bytes", "The process's peak resident memory; in a recording, while recorded."),
    _counter("cpu_seconds", "The process's user and system time, without its children's."),
    _gauge("threads", "Number of the process's threads."),
    _gauge("open_files", "Number of the process's open file descriptors."),
    _gauge("open_files_limit", "The process's soft limit on open file descriptors."),
    _counter("read_bytes", "Read from storage by the process, and by children it has waited for."),
    _counter("written_bytes", "Written to storage by the process, and children it has waited for."),
    _counter("minor_faults", "The process's page faults served from memory, as in copy-on-write."),
    _counter("major_faults", "The process's page faults that waited for a disk."),
    _counter(
        "watched_seconds",
        "Recorded time in which the process had workers, less its waits for their first batch.",
    ),
    _counter("input_wait_seconds", "Recorded time in which the process waited for busy workers."),
    _counter(
        "lock_wait_seconds",
        "Recorded time in which the main thread of a rank's process was blocked on a lock, as it "
        "is while a collective waits for its peers.",
    ),
    _counter("wakeups", "In a recording, how often the main thread of a rank's process has slept."),
]
PROCESS_METRICS = {metric.name: metric for metric in _PROCESS_METRICS}

_DEVICE_METRICS = [
    _gauge("memory.total_bytes", "The device's memory; for a unified device, the host's RAM."),
    _gauge("memory.used_bytes", "Device memory in use by all processes; if unified, the host's."),
    _gauge("memory.free_bytes", "Device memory that can be allocated; if unified, the host's."),
    _gauge(
        "memory.limit_bytes",
        "The most of the host's memory that a unified device should take: Metal's recommended "
        "working set, or what an integrated AMD GPU may borrow.",
        absent="no limit below its total is known",
    ),
    _gauge("memory.job_bytes", "Device memory that the job holds, CUDA's contexts included."),
    _gauge("memory.utilisation_ratio", "Share of time that device memory was read or written."),
    _gauge(
        "utilisation_ratio",
        "Share of the last moments in which the device ran anything, for any process; not how "
        "much of the chip was at work. With macmon before 0.8, it is `scaled_utilisation_ratio`.",
    ),
    _gauge(
        "scaled_utilisation_ratio",
        "Share of time that the device was busy, times its clock as a share of the highest.",
        absent="only macmon reports it",
    ),
    _gauge("power_watts", "Power that the whole device draws."),
    _gauge("power_limit_watts", "The most power that the device may draw."),
    _counter("energy_joules", "Energy that the device has drawn since its driver was loaded."),
    _gauge("temperature_celsius", "Temperature of the device's chip."),
    _gauge("throttled.power_cap", "1 while the power cap slows the device, as is usual at load."),
    _gauge("throttled.thermal", "1 while heat slows the device."),
    _gauge("throttled.hardware", "1 while the board slows the device, for heat or weak power."),
    _gauge("throttled.setting", "1 while a clock setting slows the device."),
    _allocator("active_bytes", "Device memory in torch tensors, summed over the job's processes."),
    _allocator("reserved_bytes", "Device memory in the job's torch tensors and torch's cache."),
    _allocator("peak_active_bytes", "Peak device memory in tensors since torch's last reset."),
    _allocator("peak_reserved_bytes", "Peak device memory reserved since torch's last reset."),
    _allocator("fragmentation_ratio", "Share of torch's device memory trapped in split blocks."),
    _allocator("retries", "Times that torch emptied the device's cache to find room.", "counter"),
    _allocator("ooms", "Times that torch ran out of memory on the device.", "counter"),
]
DEVICE_METRICS = {metric.name: metric for metric in _DEVICE_METRICS}
