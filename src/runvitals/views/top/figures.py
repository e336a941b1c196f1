"""The figures that are drawn for a node or a process."""

from collections.abc import Callable

from runvitals.cluster.state import free_memory, memory_limit
from runvitals.core.snapshot import Metrics, Snapshot, known

_OF_A_PROCESS = (
    "rss_bytes", "pss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes",
    "cpu_seconds", "threads", "open_files",
)  # fmt: skip


def node_figures(snapshot: Snapshot, *, of_a_job: bool) -> Metrics:
    """Memory and CPU are the job's if there is one, and otherwise the machine's."""
    metrics, limit, room = snapshot.metrics, memory_limit(snapshot.metrics), free_memory(snapshot)
    taken = None if not limit or room is None else max(0, limit - room)  # whoever holds it
    used = metrics.get("job.memory.used_bytes")
    cpu = metrics.get("job.cpu.used_cores" if of_a_job else "host.cpu.used_cores")
    cores = metrics.get("job.cpu.limit_cores" if of_a_job else "host.cpu.total_cores")
    figures = {
        "memory": metrics.get("job.memory.peak_bytes", used) if of_a_job else taken,
        "job": used,
        "limit": limit,
        "room": room,
        "memory ratio": share_of(taken, limit),
        "cpu": cpu,
        "cores": cores,
        "cpu ratio": share_of(cpu, cores),
        "shm": metrics.get("host.shm.used_bytes"),
        "shm size": metrics.get("host.shm.total_bytes"),
        **{f"device {each.id}": each.metrics.get("utilisation_ratio") for each in snapshot.devices},
    }
    return known(figures)


def process_figures(old: Metrics, t: float, read: Callable[[str], float | None]) -> Metrics:
    """A process's figures at `t`, given its `old` ones.

    It adds `t`, `cores`, `common_bytes` (RSS less private memory) and, if PSS is new, `pss_t`.
    """
    new = {name: value for name in _OF_A_PROCESS if (value := read(name)) is not None} | {"t": t}
    if "cpu_seconds" in old and "cpu_seconds" in new and t > old["t"]:
        new["cores"] = max(0, new["cpu_seconds"] - old["cpu_seconds"]) / (t - old["t"])
    if "private_bytes" in new and "rss_bytes" in new:
        is_new = any(old.get(name) != new.get(name) for name in ("pss_bytes", "private_bytes"))
        # RSS is newer than PSS, and what it has gained since must not pass for shared.
        common = max(0, new["rss_bytes"] - new["private_bytes"])
        new["common_bytes"] = common if is_new else old.get("common_bytes", common)
        if is_new and old:
            new["pss_t"] = t
    return new


def share_of(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole
