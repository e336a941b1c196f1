"""Every metric, declared once. Its unit is the end of its name."""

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


def _pressure(scope: str, whose: str) -> list[Metric]:
    return [
        metric
        for resource, needed in [("cpu", "a CPU"), ("memory", "memory"), ("io", "I/O")]
        for metric in (
            _gauge(
                f"{scope}.pressure.{resource}_ratio",
                f"Share of the last 10 s in which a task of {whose} waited for {needed}.",
            ),
            _counter(f"{scope}.pressure.{resource}_seconds", "The same waits, in all."),
        )
    ]


_RECORDED = "only a recording has it"
_METRICS = [
    _gauge(
        "job.memory.limit_bytes",
        "The smallest of host RAM and the cgroup limits; Slurm's variables stand in when no "
        "cgroup limit is visible.",
        absent="neither the host's RAM nor a limit could be read",
    ),
    _gauge(
        "job.memory.headroom_bytes",
        "What can still be allocated: the least over every limited level and the host. File "
        "cache counts as free; shared memory and swap do not.",
        absent="what counts against the limit could not be read",
    ),
    _gauge(
        "job.memory.used_bytes",
        "The process tree with every page counted once (PSS; on macOS, its footprint), less "
        "runvitals' own processes.",
    ),
    _gauge(
        "job.memory.unreclaimable_bytes",
        "The anonymous and shared memory in that: what cannot be dropped. A mapped dataset is "
        "not in it.",
    ),
    _gauge("job.memory.anonymous_bytes", "The anonymous part of that."),
    _gauge(
        "job.memory.estimated",
        "1 when those were carried forward from cheap counters, 0 when PSS was just read.",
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
        "By how much a PSS reading in this sample lowered the estimate of the job's anonymous "
        "memory.",
    ),
    _gauge(
        "job.memory.peak_bytes",
        "The highest total since the sample before, spikes that high-water marks prove included.",
        absent=_RECORDED,
    ),
    _gauge(
        "job.memory.floor_bytes",
        "Unreclaimable memory, less how far the eight largest processes dipped since the sample "
        "before.",
        absent=_RECORDED,
    ),
    _gauge(
        "job.memory.copied_bytes",
        "What is held twice because pages inherited by fork were written to.",
        absent=_RECORDED,
    ),
    _gauge("job.cpu.limit_cores", "The smaller of the CPU quota and the CPUs the job may run on."),
    _counter("job.cpu.used_seconds", "CPU time of the tree, ended processes included."),
    _rate("job.cpu.used_cores", "Cores in use since the last reading.", "job.cpu.used_seconds"),
    _counter(
        "job.io.moved_bytes", "What its living processes have read and written, pipes included."
    ),
    _gauge("job.processes", "Living processes in the tree."),
    _gauge(
        "cgroup.memory.limit_bytes",
        "The smallest limit from the process's group upwards. The figures below are of that "
        "level: the outermost on a tie, the process's own group when there is no limit.",
        absent="no cgroup memory limit is visible",
    ),
    _gauge(
        "cgroup.memory.high_bytes",
        "The smallest `memory.high`, above which the job is slowed but not killed (v2).",
        absent="no memory.high is visible",
    ),
    _gauge("cgroup.memory.usage_bytes", "All that is charged to the group, file cache included."),
    _gauge(
        "cgroup.memory.working_set_bytes",
        "Usage less inactive file pages, as Kubernetes shows it.",
    ),
    _gauge("cgroup.memory.anonymous_bytes", "Heaps, stacks and tensors."),
    _gauge("cgroup.memory.shared_bytes", "Shared memory and tmpfs files, mapped or not."),
    _gauge("cgroup.memory.active_file_bytes", "File cache in recent use."),
    _gauge("cgroup.memory.inactive_file_bytes", "File cache that is dropped first."),
    _gauge("cgroup.memory.kernel_bytes", "Page tables, slabs and the like."),
    _counter(
        "cgroup.memory.limit_hits",
        "Times that usage reached the limit. Routine while files are cached.",
    ),
    _counter("cgroup.memory.oom_kills", "OOM kills in the process's own group."),
    _gauge("cgroup.memory.swap_used_bytes", "What the group has in swap."),
    _gauge(
        "cgroup.memory.swap_limit_bytes",
        "The most that it may have there.",
        absent="no cgroup swap limit is visible",
    ),
    _gauge(
        "cgroup.cpu.limit_cores",
        "The smallest CPU quota on the way up. The figures below are of that level.",
        absent="no cgroup CPU quota is visible",
    ),
    _counter("cgroup.cpu.periods", "Quota periods in which the group ran."),
    _counter("cgroup.cpu.throttled_periods", "Those in which it used up its quota."),
    _counter("cgroup.cpu.throttled_seconds", "Time held back, summed over CPUs."),
    _rate(
        "cgroup.cpu.throttled_ratio",
        "Share of periods throttled since the last reading.",
        "cgroup.cpu.throttled_periods",
        per="cgroup.cpu.periods",
    ),
    *_pressure("cgroup", "the process's group (v2)"),
    _gauge("host.memory.total_bytes", "The machine's RAM."),
    _gauge(
        "host.memory.available_bytes",
        "What can be allocated without swapping. On kernels without `MemAvailable`, free memory "
        "plus caches.",
    ),
    _gauge("host.memory.used_bytes", "Total less available; on macOS, active plus wired."),
    _gauge("host.memory.anonymous_bytes", "Heaps, stacks and tensors of all processes."),
    _gauge("host.memory.shared_bytes", "Shared memory and tmpfs files, mapped or not."),
    _gauge(
        "host.memory.zfs_cache_bytes",
        "ZFS cache that can be dropped. Headroom counts it as free; `available_bytes` does not.",
        absent="ZFS is not in use",
    ),
    _gauge("host.swap.total_bytes", "Swap space."),
    _gauge("host.swap.used_bytes", "Swap space in use."),
    _counter("host.paging.swapped_in_bytes", "Read back from swap."),
    _counter("host.paging.swapped_out_bytes", "Written to swap."),
    _counter("host.paging.oom_kills", "OOM kills on the whole machine, those in cgroups included."),
    _gauge("host.cpu.total_cores", "Logical CPUs."),
    _counter("host.cpu.used_seconds", "Time that they were busy."),
    _rate("host.cpu.used_cores", "Cores in use since the last reading.", "host.cpu.used_seconds"),
    _gauge("host.load.average_1m", "Load average over one minute."),
    _gauge("host.load.average_5m", "Over five minutes."),
    _gauge("host.load.average_15m", "Over fifteen minutes."),
    _gauge(
        "host.chip.efficiency_utilisation_ratio",
        "Share of time that Apple silicon's efficiency cores were busy.",
    ),
    _gauge("host.chip.performance_utilisation_ratio", "The same for its performance cores."),
    _gauge("host.chip.cpu_power_watts", "What they all draw."),
    _gauge("host.chip.cpu_temperature_celsius", "Their mean temperature."),
    _gauge("host.chip.system_power_watts", "What the whole Mac draws."),
    *_pressure("host", "the machine"),
    _gauge("host.shm.total_bytes", "Size of the job's /dev/shm."),
    _gauge("host.shm.used_bytes", "In use there, unlinked files included."),
    _gauge("host.shm.free_bytes", "Left there."),
    _gauge(
        "host.shm.peak_bytes", "The most in use there since the sample before.", absent=_RECORDED
    ),
    _gauge("host.disk.total_bytes", "Size of the filesystem that holds the job's working folder."),
    _gauge("host.disk.used_bytes", "In use there."),
    _gauge("host.disk.free_bytes", "Left there for an ordinary user."),
    _counter("host.io.read_bytes", "Read from physical disks."),
    _counter("host.io.written_bytes", "Written to them."),
    _rate("host.io.read_bytes_per_second", "Reading rate.", "host.io.read_bytes"),
    _rate("host.io.written_bytes_per_second", "Writing rate.", "host.io.written_bytes"),
    _counter("host.network.received_bytes", "Received, without loopback, bridges and bonds."),
    _counter("host.network.sent_bytes", "Sent, likewise."),
    _rate(
        "host.network.received_bytes_per_second", "Receiving rate.", "host.network.received_bytes"
    ),
    _rate("host.network.sent_bytes_per_second", "Sending rate.", "host.network.sent_bytes"),
]
METRICS = {metric.name: metric for metric in _METRICS}

_PROCESS_METRICS = [
    _gauge("rss_bytes", "Resident memory. Shared pages count in full, so never add these up."),
    _gauge("vms_bytes", "Size of the address space."),
    _gauge("shared_bytes", "The mapped files and shared memory in RSS."),
    _gauge("anonymous_bytes", "The rest of RSS, pages inherited by fork included."),
    _gauge("shmem_bytes", "The shared memory in RSS."),
    _gauge("swap_bytes", "Swapped out."),
    _gauge("pss_bytes", "RSS with each page divided among its users, when PSS was last read."),
    _gauge("private_bytes", "Pages that no other process maps, when PSS was last read."),
    _gauge("footprint_bytes", "Its memory as macOS counts it, compressed and Metal's included."),
    _gauge("device_memory_bytes", "What it holds on NVIDIA devices, in all."),
    _gauge(
        "peak_rss_bytes",
        "The high-water mark of RSS. In a recording, the highest RSS while it was recorded.",
    ),
    _counter("cpu_seconds", "User and system time, without children."),
    _gauge("threads", "Threads."),
    _gauge("open_files", "Open descriptors."),
    _gauge("open_files_limit", "The soft limit on them."),
    _counter("read_bytes", "Read from storage, by it and by children that it has waited for."),
    _counter("written_bytes", "Written to storage, likewise."),
    _counter("minor_faults", "Page faults served from memory; copy-on-write causes these."),
    _counter("major_faults", "Page faults that waited for a disk."),
    _counter(
        "watched_seconds", "In a recording, the time for which it was watched beside its workers."
    ),
    _counter("input_wait_seconds", "The part of that in which it waited while they were busy."),
    _counter(
        "lock_wait_seconds",
        "In a recording, the time for which a rank's main thread was blocked on a lock, as it is "
        "while a collective waits for its peers.",
    ),
    _counter("wakeups", "In a recording, how often that thread has slept and woken."),
]
PROCESS_METRICS = {metric.name: metric for metric in _PROCESS_METRICS}

_DEVICE_METRICS = [
    _gauge("memory.total_bytes", "Its memory. For a unified device, these three are the host's."),
    _gauge("memory.used_bytes", "In use by all processes."),
    _gauge("memory.free_bytes", "What can still be allocated, after the driver's own reserve."),
    _gauge(
        "memory.limit_bytes",
        "The most of the host's memory that a unified device should take: Metal's working set, "
        "or an AMD APU's GTT.",
        absent="no limit below its total is known",
    ),
    _gauge("memory.job_bytes", "What the job's processes hold, CUDA's contexts included."),
    _gauge(
        "memory.utilisation_ratio", "Share of time spent on memory traffic; not how full it is."
    ),
    _gauge(
        "utilisation_ratio",
        "Share of the last moments in which anything ran, for any process; not how much of the "
        "chip was at work. macmon before 0.8 gives only the next figure, which then stands in.",
    ),
    _gauge(
        "scaled_utilisation_ratio",
        "That share, times the clock as a share of its highest.",
        absent="only macmon reports it",
    ),
    _gauge("power_watts", "What the whole device draws."),
    _gauge("power_limit_watts", "The cap on that."),
    _counter("energy_joules", "What it has drawn since its driver was loaded."),
    _gauge("temperature_celsius", "Of the chip."),
    _gauge(
        "throttled.power_cap", "1 while the power cap lowers its clock, which is usual at load."
    ),
    _gauge("throttled.thermal", "1 while heat does."),
    _gauge("throttled.hardware", "1 while the board does, for heat or a weak power supply."),
    _gauge("throttled.setting", "1 while a clock setting does."),
    _allocator("active_bytes", "In torch's tensors, summed over the job's processes."),
    _allocator("reserved_bytes", "Those, and torch's cache."),
    _allocator("peak_active_bytes", "The most in tensors since torch's peaks were last reset."),
    _allocator("peak_reserved_bytes", "The most reserved, likewise."),
    _allocator("fragmentation_ratio", "Share of the reserve that is trapped in split blocks."),
    _allocator("retries", "Times that torch emptied its cache to find room.", "counter"),
    _allocator("ooms", "Allocations that failed.", "counter"),
]
DEVICE_METRICS = {metric.name: metric for metric in _DEVICE_METRICS}
