"""Every metric, declared once. Its unit is the end of its name.

A meaning is also Prometheus's help, which is read alone, so each names what it measures.
"""

from functools import partial
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    kind: Literal["gauge", "counter", "rate"]
    meaning: str
    absent: str = "this system does not report it"
    rate_of: str | None = None
    per: str | None = None  # the counter that a rate is divided by, where that is not time


_gauge = partial(Metric, "gauge")
_counter = partial(Metric, "counter")


def _rate(meaning: str, of: str, per: str | None = None) -> Metric:
    return Metric("rate", meaning, "a rate needs two readings", of, per)


def _pressure(scope: str, whose: str) -> dict[str, Metric]:
    metrics = {}
    for resource, needed in [("cpu", "a CPU"), ("memory", "memory"), ("io", "I/O")]:
        name, waiting = f"{scope}.pressure.{resource}", f"a task of {whose} waited for {needed}"
        metrics[f"{name}_ratio"] = _gauge(f"Share of the last 10 s in which {waiting}.")
        metrics[f"{name}_seconds"] = _counter(f"Total time in which {waiting}.")
    return metrics


_RECORDED = "only a recording has it"
_INTERFACES = "the host's network interfaces, without loopback, bridges and bonds"
_PSS = "PSS (proportional set size)"
METRICS = {
    "job.memory.limit_bytes": _gauge(
        "The job's memory limit: the smallest of host RAM and the cgroup limits. Slurm's "
        "variables stand in when no cgroup limit is visible.",
        absent="neither the host's RAM nor a limit could be read",
    ),
    "job.memory.headroom_bytes": _gauge(
        "Memory that the job can still allocate: the least left on the host or under any of its "
        "limits. File cache counts as free; shared memory and swap do not.",
        absent="what counts against the limit could not be read",
    ),
    "job.memory.used_bytes": _gauge(
        "Memory of the job's processes, with a page that they share counted once: the sum of "
        f"their {_PSS}, or on macOS of their footprints. runvitals' own processes are left out."
    ),
    "job.memory.unreclaimable_bytes": _gauge(
        "The job's anonymous and shared memory, which the kernel cannot drop. Mapped files, such "
        "as a dataset, are left out."
    ),
    "job.memory.anonymous_bytes": _gauge("The job's heaps, stacks and tensors, each page once."),
    "job.memory.estimated": _gauge(
        f"1 when the job's memory is estimated from cheap counters, 0 when {_PSS} was just read."
    ),
    "job.memory.lower_bound_bytes": _gauge(
        "The least that the job's memory total can be, with mapped files taken as estimated."
    ),
    "job.memory.upper_bound_bytes": _gauge(
        "The most that the job's memory total can be, with mapped files taken as estimated."
    ),
    "job.memory.disproved_bytes": _gauge(
        f"By how much this sample's {_PSS} lowered the estimate of the job's anonymous memory."
    ),
    "job.memory.peak_bytes": _gauge(
        "The job's highest memory total since the previous sample, with any spike that the "
        "kernel's high-water marks prove.",
        absent=_RECORDED,
    ),
    "job.memory.floor_bytes": _gauge(
        "The job's anonymous and shared memory, less how far its eight largest processes dipped "
        "since the previous sample.",
        absent=_RECORDED,
    ),
    "job.memory.copied_bytes": _gauge(
        "Memory that the job holds twice because pages inherited by fork were written to.",
        absent=_RECORDED,
    ),
    "job.cpu.limit_cores": _gauge("The smaller of the job's CPU quota and the CPUs it may run on."),
    "job.cpu.used_seconds": _counter("CPU time of the job's processes, ended ones included."),
    "job.cpu.used_cores": _rate("Cores that the job keeps busy.", "job.cpu.used_seconds"),
    "job.io.moved_bytes": _counter("Read and written by the job's living processes, pipes too."),
    "job.processes": _gauge("Number of the job's living processes."),
    "cgroup.memory.limit_bytes": _gauge(
        "The smallest memory limit of the job's cgroup and its ancestors. The limiting cgroup is "
        "the outermost with this limit, or the job's own when there is none.",
        absent="no cgroup memory limit is visible",
    ),
    "cgroup.memory.high_bytes": _gauge(
        "The smallest `memory.high` of the job's cgroup and its ancestors (v2). Past it, the job "
        "is slowed but not killed.",
        absent="no memory.high is visible",
    ),
    "cgroup.memory.usage_bytes": _gauge("Memory of the limiting cgroup, file cache included."),
    "cgroup.memory.working_set_bytes": _gauge(
        "Memory of the limiting cgroup less inactive file cache, as Kubernetes shows it."
    ),
    "cgroup.memory.anonymous_bytes": _gauge("Heaps, stacks and tensors in the limiting cgroup."),
    "cgroup.memory.shared_bytes": _gauge("Shared memory and tmpfs files in the limiting cgroup."),
    "cgroup.memory.active_file_bytes": _gauge("The limiting cgroup's file cache in recent use."),
    "cgroup.memory.inactive_file_bytes": _gauge("File cache that the limiting cgroup drops first."),
    "cgroup.memory.kernel_bytes": _gauge("The limiting cgroup's kernel memory, like page tables."),
    "cgroup.memory.limit_hits": _counter(
        "Times that the limiting cgroup reached its memory limit. Routine while files are cached."
    ),
    "cgroup.memory.oom_kills": _counter("Out-of-memory kills in the job's own cgroup."),
    "cgroup.memory.swap_used_bytes": _gauge("Swap space that the limiting cgroup uses."),
    "cgroup.memory.swap_limit_bytes": _gauge(
        "The most swap space that the job's cgroup and its ancestors allow.",
        absent="no cgroup swap limit is visible",
    ),
    "cgroup.cpu.limit_cores": _gauge(
        "The smallest CPU quota of the job's cgroup and its ancestors. The limiting cgroup is "
        "the outermost with this quota, or the job's own when there is none.",
        absent="no cgroup CPU quota is visible",
    ),
    "cgroup.cpu.periods": _counter("CPU quota periods in which the limiting cgroup ran."),
    "cgroup.cpu.throttled_periods": _counter("Periods in which the cgroup used up its CPU quota."),
    "cgroup.cpu.throttled_seconds": _counter(
        "Time that a CPU quota held the limiting cgroup back, summed over CPUs."
    ),
    "cgroup.cpu.throttled_ratio": _rate(
        "Share of periods in which the limiting cgroup used up its CPU quota.",
        "cgroup.cpu.throttled_periods",
        per="cgroup.cpu.periods",
    ),
    **_pressure("cgroup", "the job's cgroup (v2)"),
    "host.memory.total_bytes": _gauge("The host's RAM."),
    "host.memory.available_bytes": _gauge(
        "Memory that the host can allocate without swapping. On kernels without `MemAvailable`, "
        "free memory plus caches."
    ),
    "host.memory.used_bytes": _gauge("The host's RAM less available; on macOS, active plus wired."),
    "host.memory.anonymous_bytes": _gauge("Heaps, stacks and tensors of all the host's processes."),
    "host.memory.shared_bytes": _gauge("The host's shared memory and tmpfs files, mapped or not."),
    "host.memory.zfs_cache_bytes": _gauge(
        "The host's ZFS cache that can be dropped. `job.memory.headroom_bytes` counts it as "
        "free; `host.memory.available_bytes` does not.",
        absent="ZFS is not in use",
    ),
    "host.swap.total_bytes": _gauge("The host's swap space."),
    "host.swap.used_bytes": _gauge("The host's swap space in use."),
    "host.paging.swapped_in_bytes": _counter("Memory that the host has read back from swap."),
    "host.paging.swapped_out_bytes": _counter("Memory that the host has written to swap."),
    "host.paging.oom_kills": _counter("Out-of-memory kills on the host, in any cgroup or none."),
    "host.cpu.total_cores": _gauge("Number of the host's logical CPUs."),
    "host.cpu.used_seconds": _counter("Busy time, summed over the host's CPUs."),
    "host.cpu.used_cores": _rate("Cores that the host keeps busy.", "host.cpu.used_seconds"),
    "host.load.average_1m": _gauge("The host's load average over one minute."),
    "host.load.average_5m": _gauge("The host's load average over five minutes."),
    "host.load.average_15m": _gauge("The host's load average over fifteen minutes."),
    "host.chip.efficiency_utilisation_ratio": _gauge("Busy share of a Mac's efficiency cores."),
    "host.chip.performance_utilisation_ratio": _gauge("Busy share of a Mac's performance cores."),
    "host.chip.cpu_power_watts": _gauge("Power that a Mac's CPU cores draw together."),
    "host.chip.cpu_temperature_celsius": _gauge("Mean temperature of a Mac's CPU cores."),
    "host.chip.system_power_watts": _gauge("Power that a whole Mac draws."),
    **_pressure("host", "the host"),
    "host.shm.total_bytes": _gauge("Size of the job's /dev/shm."),
    "host.shm.used_bytes": _gauge("Space in use in the job's /dev/shm, unlinked files included."),
    "host.shm.free_bytes": _gauge("Space left in the job's /dev/shm."),
    "host.shm.peak_bytes": _gauge("Peak use of /dev/shm since the last sample.", absent=_RECORDED),
    "host.disk.total_bytes": _gauge("Size of the filesystem that holds the job's working folder."),
    "host.disk.used_bytes": _gauge("Space in use on the filesystem of the job's working folder."),
    "host.disk.free_bytes": _gauge("Space that a user can still fill in the job's working folder."),
    "host.io.read_bytes": _counter("Read from the host's physical disks."),
    "host.io.written_bytes": _counter("Written to the host's physical disks."),
    "host.io.read_bytes_per_second": _rate("The host's disk reads.", "host.io.read_bytes"),
    "host.io.written_bytes_per_second": _rate("The host's disk writes.", "host.io.written_bytes"),
    "host.network.received_bytes": _counter(f"Received on {_INTERFACES}."),
    "host.network.sent_bytes": _counter(f"Sent on {_INTERFACES}."),
    "host.network.received_bytes_per_second": _rate(
        "The host's inbound traffic.", "host.network.received_bytes"
    ),
    "host.network.sent_bytes_per_second": _rate(
        "The host's outbound traffic.", "host.network.sent_bytes"
    ),
}

PROCESS_METRICS = {
    "rss_bytes": _gauge("The process's resident memory. Shared pages count in full: never sum it."),
    "vms_bytes": _gauge("Size of the process's address space."),
    "shared_bytes": _gauge("The process's resident mapped files and shared memory."),
    "anonymous_bytes": _gauge("The process's resident heap and stacks, with what a fork inherits."),
    "shmem_bytes": _gauge("The process's resident shared memory."),
    "swap_bytes": _gauge("The process's memory that is swapped out."),
    "pss_bytes": _gauge(f"The process's last {_PSS}: resident pages, divided among their users."),
    "private_bytes": _gauge(f"Pages that no other process maps, when {_PSS} was last read."),
    "footprint_bytes": _gauge("The process's memory on macOS, compressed and Metal's included."),
    "device_memory_bytes": _gauge("Memory that the process holds on all NVIDIA devices."),
    "peak_rss_bytes": _gauge("The process's peak resident memory; in a recording, while recorded."),
    "cpu_seconds": _counter("The process's user and system time, without its children's."),
    "threads": _gauge("Number of the process's threads."),
    "open_files": _gauge("Number of the process's open file descriptors."),
    "open_files_limit": _gauge("The process's soft limit on open file descriptors."),
    "read_bytes": _counter("Read from storage by the process, and by children it has waited for."),
    "written_bytes": _counter("Written to storage by the process, and children it has waited for."),
    "minor_faults": _counter("The process's page faults served from memory, as in copy-on-write."),
    "major_faults": _counter("The process's page faults that waited for a disk."),
    "watched_seconds": _counter(
        "Recorded time in which the process had workers, less its waits for their first batch."
    ),
    "input_wait_seconds": _counter("Recorded time in which the process waited for busy workers."),
    "lock_wait_seconds": _counter(
        "Recorded time in which the main thread of a rank's process was blocked on a lock, as it "
        "is while a collective waits for its peers."
    ),
    "wakeups": _counter("In a recording, how often the main thread of a rank's process has slept."),
    "file_size_limit_bytes": _gauge("The process's soft limit on a file's size, if it has one."),
    "vms_limit_bytes": _gauge("The process's soft limit on its address space, if it has one."),
}

_NO_TORCH = "the job has given no torch figures for it"
_ALLOCATOR = {
    "active_bytes": _gauge("Device memory in torch tensors, summed over the job's processes."),
    "reserved_bytes": _gauge("Device memory in the job's torch tensors and torch's cache."),
    "peak_active_bytes": _gauge("Peak device memory in tensors since torch's last reset."),
    "peak_reserved_bytes": _gauge("Peak device memory reserved since torch's last reset."),
    "fragmentation_ratio": _gauge("Share of torch's device memory trapped in split blocks."),
    "retries": _counter("Times that torch emptied the device's cache to find room."),
    "ooms": _counter("Times that torch ran out of memory on the device."),
}
DEVICE_METRICS = {
    "memory.total_bytes": _gauge("The device's memory; for a unified device, the host's RAM."),
    "memory.used_bytes": _gauge("Device memory in use by all processes; if unified, the host's."),
    "memory.free_bytes": _gauge("Device memory that can be allocated; if unified, the host's."),
    "memory.limit_bytes": _gauge(
        "The most of the host's memory that a unified device should take: Metal's recommended "
        "working set, or what an integrated AMD GPU may borrow.",
        absent="no limit below its total is known",
    ),
    "memory.job_bytes": _gauge("Device memory that the job holds, CUDA's contexts included."),
    "memory.utilisation_ratio": _gauge("Share of time that device memory was read or written."),
    "utilisation_ratio": _gauge(
        "Share of the last moments in which the device ran anything, for any process; not how "
        "much of the chip was at work. With macmon before 0.8, it is `scaled_utilisation_ratio`."
    ),
    "scaled_utilisation_ratio": _gauge(
        "Share of time that the device was busy, times its clock as a share of the highest.",
        absent="only macmon reports it",
    ),
    "power_watts": _gauge("Power that the whole device draws."),
    "power_limit_watts": _gauge("The most power that the device may draw."),
    "energy_joules": _counter("Energy that the device has drawn since its driver was loaded."),
    "temperature_celsius": _gauge("Temperature of the device's chip."),
    "throttled.power_cap": _gauge("1 while the power cap slows the device, as is usual at load."),
    "throttled.thermal": _gauge("1 while heat slows the device."),
    "throttled.hardware": _gauge("1 while the board slows the device, for heat or weak power."),
    "throttled.setting": _gauge("1 while a clock setting slows the device."),
    **{f"allocator.{name}": each._replace(absent=_NO_TORCH) for name, each in _ALLOCATOR.items()},
}
