"""Every metric of the job, its cgroup, its host and its processes, declared once."""

from runvitals.core.metric import Metric, counter, gauge


def _rate(meaning: str, of: str, per: str | None = None) -> Metric:
    return Metric("rate", meaning, "a rate needs two readings", of, per)


def _pressure(scope: str, whose: str) -> dict[str, Metric]:
    metrics = {}
    for resource, needed in [("cpu", "a CPU"), ("memory", "memory"), ("io", "I/O")]:
        name, waiting = f"{scope}.pressure.{resource}", f"a task of {whose} waited for {needed}"
        metrics[f"{name}_ratio"] = gauge(f"Share of the last 10 s in which {waiting}.")
        metrics[f"{name}_seconds"] = counter(f"Total time in which {waiting}.")
    return metrics


_RECORDED = "only a recording has it"
_NO_THREAD_LIMIT = "no limit on threads is visible"
_INTERFACES = "the host's network interfaces, without loopback, bridges and bonds"
_PSS = "PSS (proportional set size)"
METRICS = {
    "job.memory.limit_bytes": gauge(
        "The job's memory limit: the smallest of host RAM and the cgroup limits, `memory.high` "
        "included. Slurm's variables stand in when no cgroup limit is visible.",
        absent="neither the host's RAM nor a limit could be read",
    ),
    "job.memory.headroom_bytes": gauge(
        "Memory that the job can still allocate: the least left on the host or under any of its "
        "limits. File cache counts as free; shared memory and swap do not.",
        absent="what counts against the limit could not be read",
    ),
    "job.memory.used_bytes": gauge(
        "Memory of the job's processes, with a page that they share counted once: the sum of "
        f"their {_PSS}, or on macOS of their footprints. runvitals' own processes are left out."
    ),
    "job.memory.unreclaimable_bytes": gauge(
        "The job's anonymous and shared memory, which the kernel cannot drop. Mapped files, such "
        "as a dataset, are left out."
    ),
    "job.memory.anonymous_bytes": gauge("The job's heaps, stacks and tensors, each page once."),
    "job.memory.estimated": gauge(
        f"1 when the job's memory is estimated from cheap counters, 0 when {_PSS} was just read."
    ),
    "job.memory.lower_bound_bytes": gauge(
        "The least that the job's memory total can be, with mapped files taken as estimated."
    ),
    "job.memory.upper_bound_bytes": gauge(
        "The most that the job's memory total can be, with mapped files taken as estimated."
    ),
    "job.memory.disproved_bytes": gauge(
        f"By how much this sample's {_PSS} lowered the estimate of the job's anonymous memory."
    ),
    "job.memory.peak_bytes": gauge(
        "The job's highest memory total since the previous sample, with any spike that the "
        "kernel's high-water marks prove.",
        absent=_RECORDED,
    ),
    "job.memory.floor_bytes": gauge(
        "The job's anonymous and shared memory, less how far its eight largest processes dipped "
        "since the previous sample.",
        absent=_RECORDED,
    ),
    "job.memory.copied_bytes": gauge(
        "Memory that the job holds twice because pages inherited by fork were written to.",
        absent=_RECORDED,
    ),
    "job.cpu.limit_cores": gauge("The smaller of the job's CPU quota and the CPUs it may run on."),
    "job.cpu.used_seconds": counter("CPU time of the job's processes, ended ones included."),
    "job.cpu.used_cores": _rate("Cores that the job keeps busy.", "job.cpu.used_seconds"),
    "job.cpu.waited_seconds": counter(
        "Time that the job's threads were ready to run but had no core. A thread that lives only "
        "between two readings is missed.",
        absent=_RECORDED,
    ),
    "job.cpu.ran_seconds": counter(
        "CPU time of the job's threads that `job.cpu.waited_seconds` covers.", absent=_RECORDED
    ),
    "job.cpu.busy_seconds": counter(
        "Busy time of the CPUs that the job may run on, whoever used them.", absent=_RECORDED
    ),
    "job.threads.used_tasks": gauge("Number of the threads of all the job's processes."),
    "job.threads.limit_tasks": gauge(
        "The job's limit on processes and threads: of the cgroups' `pids.max` and `ulimit -u`, "
        "the one with the least room. `ulimit -u` does not bind root.",
        absent=_NO_THREAD_LIMIT,
    ),
    "job.threads.headroom_tasks": gauge(
        "Processes and threads that the job can still start. Under a `ulimit -u` of over ten "
        "times the host's tasks, all of them are counted as the user's.",
        absent=_NO_THREAD_LIMIT,
    ),
    "job.io.moved_bytes": counter("Read and written by the job's living processes, pipes too."),
    "job.processes": gauge("Number of the job's living processes."),
    "cgroup.memory.limit_bytes": gauge(
        "The smallest hard memory limit of the job's cgroup and its ancestors. The limiting cgroup "
        "is the outermost with this limit, or the job's own when there is none.",
        absent="no cgroup memory limit is visible",
    ),
    "cgroup.memory.high_bytes": gauge(
        "The smallest `memory.high` of the job's cgroup and its ancestors (v2). Past it, the job "
        "is slowed but not killed.",
        absent="no memory.high is visible",
    ),
    "cgroup.memory.usage_bytes": gauge("Memory of the limiting cgroup, file cache included."),
    "cgroup.memory.working_set_bytes": gauge(
        "Memory of the limiting cgroup less inactive file cache, as Kubernetes shows it."
    ),
    "cgroup.memory.anonymous_bytes": gauge("Heaps, stacks and tensors in the limiting cgroup."),
    "cgroup.memory.shared_bytes": gauge("Shared memory and tmpfs files in the limiting cgroup."),
    "cgroup.memory.active_file_bytes": gauge("The limiting cgroup's file cache in recent use."),
    "cgroup.memory.inactive_file_bytes": gauge("File cache that the limiting cgroup drops first."),
    "cgroup.memory.kernel_bytes": gauge("The limiting cgroup's kernel memory, like page tables."),
    "cgroup.memory.limit_hits": counter(
        "Times that the limiting cgroup reached its memory limit. Routine while files are cached."
    ),
    "cgroup.memory.oom_kills": counter("Out-of-memory kills in the job's own cgroup."),
    "cgroup.memory.swap_used_bytes": gauge("Swap space that the limiting cgroup uses."),
    "cgroup.memory.swap_limit_bytes": gauge(
        "The most swap space that the job's cgroup and its ancestors allow.",
        absent="no cgroup swap limit is visible",
    ),
    "cgroup.cpu.limit_cores": gauge(
        "The smallest CPU quota of the job's cgroup and its ancestors. The limiting cgroup is "
        "the outermost with this quota, or the job's own when there is none.",
        absent="no cgroup CPU quota is visible",
    ),
    "cgroup.cpu.periods": counter("CPU quota periods in which the limiting cgroup ran."),
    "cgroup.cpu.throttled_periods": counter("Periods in which the cgroup used up its CPU quota."),
    "cgroup.cpu.throttled_seconds": counter(
        "Time that a CPU quota held the limiting cgroup back, summed over CPUs."
    ),
    "cgroup.cpu.throttled_ratio": _rate(
        "Share of periods in which the limiting cgroup used up its CPU quota.",
        "cgroup.cpu.throttled_periods",
        per="cgroup.cpu.periods",
    ),
    "cgroup.pids.limit_tasks": gauge(
        "`pids.max` of the limiting cgroup: of the job's and its ancestors, the one with the "
        "least room.",
        absent="no pids.max is visible",
    ),
    "cgroup.pids.used_tasks": gauge(
        "Processes and threads in the cgroup with the least room under `pids.max`, or in the "
        "job's own when there is no limit."
    ),
    "cgroup.pids.refusals": counter(
        "Times that `pids.max` refused the job's cgroup a process or a thread.",
        absent="no pids.max is visible",
    ),
    **_pressure("cgroup", "the job's cgroup (v2)"),
    "host.memory.total_bytes": gauge("The host's RAM."),
    "host.memory.available_bytes": gauge(
        "Memory that the host can allocate without swapping. On kernels without `MemAvailable`, "
        "free memory plus caches."
    ),
    "host.memory.used_bytes": gauge("The host's RAM less available; on macOS, active plus wired."),
    "host.memory.anonymous_bytes": gauge("Heaps, stacks and tensors of all the host's processes."),
    "host.memory.shared_bytes": gauge("The host's shared memory and tmpfs files, mapped or not."),
    "host.memory.zfs_cache_bytes": gauge(
        "The host's ZFS cache that can be dropped. `job.memory.headroom_bytes` counts it as "
        "free; `host.memory.available_bytes` does not.",
        absent="ZFS is not in use",
    ),
    "host.swap.total_bytes": gauge("The host's swap space."),
    "host.swap.used_bytes": gauge("The host's swap space in use."),
    "host.paging.swapped_in_bytes": counter("Memory that the host has read back from swap."),
    "host.paging.swapped_out_bytes": counter("Memory that the host has written to swap."),
    "host.paging.oom_kills": counter("Out-of-memory kills on the host, in any cgroup or none."),
    "host.cpu.total_cores": gauge("Number of the host's logical CPUs."),
    "host.cpu.used_seconds": counter("Busy time, summed over the host's CPUs."),
    "host.cpu.used_cores": _rate("Cores that the host keeps busy.", "host.cpu.used_seconds"),
    "host.load.average_1m": gauge("The host's load average over one minute."),
    "host.load.average_5m": gauge("The host's load average over five minutes."),
    "host.load.average_15m": gauge("The host's load average over fifteen minutes."),
    "host.chip.efficiency_utilisation_ratio": gauge("Busy share of a Mac's efficiency cores."),
    "host.chip.performance_utilisation_ratio": gauge("Busy share of a Mac's performance cores."),
    "host.chip.cpu_power_watts": gauge("Power that a Mac's CPU cores draw together."),
    "host.chip.cpu_temperature_celsius": gauge("Mean temperature of a Mac's CPU cores."),
    "host.chip.system_power_watts": gauge("Power that a whole Mac draws."),
    **_pressure("host", "the host"),
    "host.shm.total_bytes": gauge("Size of the job's /dev/shm."),
    "host.shm.used_bytes": gauge("Space in use in the job's /dev/shm, unlinked files included."),
    "host.shm.free_bytes": gauge("Space left in the job's /dev/shm."),
    "host.shm.peak_bytes": gauge("Peak use of /dev/shm since the last sample.", absent=_RECORDED),
    "host.disk.total_bytes": gauge("Size of the filesystem that holds the job's working folder."),
    "host.disk.used_bytes": gauge("Space in use on the filesystem of the job's working folder."),
    "host.disk.free_bytes": gauge("Space that a user can still fill in the job's working folder."),
    "host.io.read_bytes": counter("Read from the host's physical disks."),
    "host.io.written_bytes": counter("Written to the host's physical disks."),
    "host.io.read_bytes_per_second": _rate("The host's disk reads.", "host.io.read_bytes"),
    "host.io.written_bytes_per_second": _rate("The host's disk writes.", "host.io.written_bytes"),
    "host.network.received_bytes": counter(f"Received on {_INTERFACES}."),
    "host.network.sent_bytes": counter(f"Sent on {_INTERFACES}."),
    "host.network.received_bytes_per_second": _rate(
        "The host's inbound traffic.", "host.network.received_bytes"
    ),
    "host.network.sent_bytes_per_second": _rate(
        "The host's outbound traffic.", "host.network.sent_bytes"
    ),
}

PROCESS_METRICS = {
    "rss_bytes": gauge("The process's resident memory. Shared pages count in full: never sum it."),
    "vms_bytes": gauge("Size of the process's address space."),
    "shared_bytes": gauge("The process's resident mapped files and shared memory."),
    "anonymous_bytes": gauge("The process's resident heap and stacks, with what a fork inherits."),
    "shmem_bytes": gauge("The process's resident shared memory."),
    "swap_bytes": gauge("The process's memory that is swapped out."),
    "pss_bytes": gauge(f"The process's last {_PSS}: resident pages, divided among their users."),
    "private_bytes": gauge(f"Pages that no other process maps, when {_PSS} was last read."),
    "footprint_bytes": gauge("The process's memory on macOS, compressed and Metal's included."),
    "device_memory_bytes": gauge("Memory that the process holds on all NVIDIA devices."),
    "peak_rss_bytes": gauge("The process's peak resident memory; in a recording, while recorded."),
    "cpu_seconds": counter("The process's user and system time, without its children's."),
    "threads": gauge("Number of the process's threads."),
    "open_files": gauge("Number of the process's open file descriptors."),
    "open_files_limit": gauge("The process's soft limit on open file descriptors."),
    "read_bytes": counter("Read from storage by the process, and by children it has waited for."),
    "written_bytes": counter("Written to storage by the process, and children it has waited for."),
    "minor_faults": counter("The process's page faults served from memory, as in copy-on-write."),
    "major_faults": counter("The process's page faults that waited for a disk."),
    "watched_seconds": counter(
        "Recorded time in which the process had workers, less its waits for their first batch."
    ),
    "input_wait_seconds": counter("Recorded time in which the process waited for busy workers."),
    "lock_wait_seconds": counter(
        "Recorded time in which the main thread of a rank's process was blocked on a lock, as it "
        "is while a collective waits for its peers."
    ),
    "wakeups": counter("In a recording, how often the main thread of a rank's process has slept."),
    "file_size_limit_bytes": gauge("The process's soft limit on a file's size, if it has one."),
    "vms_limit_bytes": gauge("The process's soft limit on its address space, if it has one."),
    "cpu_wait_seconds": counter("Recorded time that the process's threads waited for a core."),
}
