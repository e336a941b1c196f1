"""A snapshot as tables."""

from rich.table import Table
from rich.text import Text

from runvitals.core.snapshot import Device, Process, Snapshot
from runvitals.core.units import by_unit, decimal, duration, size
from runvitals.views.console import labelled_grid, new_table, text
from runvitals.views.labels import device_label, role_label

# Each line is a label, a topic, and the words for the metrics under that topic.
_LINES: list[tuple[str, str, dict[str, str]]] = [
    ("Job memory", "job.memory", {
        "limit_bytes": "limit", "headroom_bytes": "headroom", "used_bytes": "used",
        "unreclaimable_bytes": "unreclaimable"}),
    ("Job CPU", "job.cpu", {"limit_cores": "cores", "used_cores": "in use"}),
    ("Job threads", "job.threads", {
        "limit_tasks": "limit", "headroom_tasks": "headroom", "used_tasks": "used"}),
    ("cgroup memory", "cgroup.memory", {
        "limit_bytes": "limit", "high_bytes": "slowed above", "usage_bytes": "usage",
        "working_set_bytes": "working set", "anonymous_bytes": "anonymous",
        "shared_bytes": "shared", "swap_used_bytes": "swap", "oom_kills": "OOM kills"}),
    ("cgroup CPU", "cgroup.cpu", {
        "limit_cores": "quota", "throttled_ratio": "throttled",
        "throttled_seconds": "held back in all"}),
    ("Host memory", "host.memory", {
        "total_bytes": "total", "available_bytes": "available", "shared_bytes": "shared",
        "zfs_cache_bytes": "ZFS cache"}),
    ("Swap", "host.swap", {"total_bytes": "total", "used_bytes": "used"}),
    ("Host CPU", "host.cpu", {"total_cores": "cores", "used_cores": "in use"}),
    ("Load", "host.load", {"average_1m": "1 min", "average_5m": "5 min", "average_15m": "15 min"}),
    ("Pressure", "host.pressure", {
        "cpu_ratio": "CPU", "memory_ratio": "memory", "io_ratio": "I/O"}),
    ("/dev/shm", "host.shm", {"total_bytes": "total", "used_bytes": "used"}),
    ("Disk", "host.disk", {"total_bytes": "total", "free_bytes": "free"}),
    ("Disk I/O", "host.io", {
        "read_bytes": "read", "read_bytes_per_second": "now", "written_bytes": "written",
        "written_bytes_per_second": "now"}),
    ("Network", "host.network", {
        "received_bytes": "received", "received_bytes_per_second": "now", "sent_bytes": "sent",
        "sent_bytes_per_second": "now"}),
    ("Chip", "host.chip", {
        "efficiency_utilisation_ratio": "efficiency cores",
        "performance_utilisation_ratio": "performance cores", "cpu_power_watts": "CPU power",
        "system_power_watts": "system power", "cpu_temperature_celsius": "CPU temperature"}),
]  # fmt: skip
_DEVICE = {
    "memory.total_bytes": "total", "memory.limit_bytes": "limit", "memory.free_bytes": "free",
    "memory.job_bytes": "the job's", "utilisation_ratio": "utilised", "power_watts": "power",
    "temperature_celsius": "temperature",
}  # fmt: skip
_RARE_SIZES = {"Footprint": "footprint_bytes", "GPU": "device_memory_bytes"}  # shown if known


def snapshot_tables(snapshot: Snapshot) -> list[Table]:
    figures = labelled_grid()
    figures.add_row("Node", text(snapshot.node))
    for label, topic, words in _LINES:
        if topic != "host.chip" or snapshot.sources[topic].source:  # only a Mac reports its chip
            figures.add_row(label, _line(snapshot, topic, words))
    for device in snapshot.devices:
        figures.add_row(text(device_label(device)), _device(device))
    if not snapshot.devices:
        figures.add_row("GPU", text(snapshot.missing["devices"], "dim"))
    return [figures, _processes(snapshot.processes)] if snapshot.processes else [figures]


def _device(device: Device) -> Text:
    metrics = device.metrics
    parts = [f"{word} {by_unit(n, metrics[n])}" for n, word in _DEVICE.items() if n in metrics]
    throttles = (name for name in metrics if name.startswith("throttled.") and metrics[name])
    if causes := [name.removeprefix("throttled.") for name in throttles]:
        parts.append(f"throttled ({', '.join(causes)})")
    name = device.name + ", with the host's memory" * device.unified
    line = text(f"{name}: {', '.join(parts) or 'unknown'}")
    if reason := device.missing.get("memory.free_bytes"):
        line += text(f" ({reason})", "dim")
    return line


def _line(snapshot: Snapshot, topic: str, words: dict[str, str]) -> Text:
    names = {f"{topic}.{name}": word for name, word in words.items()}
    parts = [f"{word} {_value(snapshot, n)}" for n, word in names.items() if n in snapshot.metrics]
    leading = next(iter(names))
    if not parts:
        return text(f"unknown: {snapshot.missing[leading]}", "dim")
    line = text(", ".join(parts))
    if leading not in snapshot.metrics:
        line += text(f" ({snapshot.missing[leading]})", "dim")
    return line


def _value(snapshot: Snapshot, name: str) -> str:
    shown = by_unit(name, snapshot.metrics[name])
    if name == "job.memory.used_bytes" and snapshot.metrics.get("job.memory.estimated"):
        return f"about {shown}"
    origin = snapshot.sources.get(name.rpartition("_")[0])
    return f"{shown} ({origin.source})" if origin and ".limit_" in name else shown


def _processes(processes: list[Process]) -> Table:
    sizes = {"RSS": "rss_bytes", "PSS": "pss_bytes", "Private": "private_bytes"}
    for heading, field in _RARE_SIZES.items():
        if any(getattr(process, field) for process in processes):
            sizes[heading] = field
    figures = (f">{heading}" for heading in (*sizes, "CPU", "Threads", "Files"))
    table = new_table(">PID", "Role", "Name", *figures, wrapping=["Role", "Name"], is_tight=True)
    for process in processes:
        cells = [str(process.pid), role_label(process.role, process.rank), process.name]
        cells += [size(getattr(process, field)) for field in sizes.values()]
        files = f"{decimal(process.open_files)}/{decimal(process.open_files_limit)}"
        cells += [duration(process.cpu_seconds), decimal(process.threads), files]
        table.add_row(*map(text, cells))
    return table
