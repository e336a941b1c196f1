"""A snapshot for the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from runvitals.model.snapshot import Process, Snapshot
from runvitals.model.text import printable
from runvitals.views.summary import role_label
from runvitals.views.units import UNKNOWN, by_unit, duration, size

# Each line is a label, a topic, and the words for the metrics under that topic.
_LINES: list[tuple[str, str, dict[str, str]]] = [
    ("Job memory", "job.memory", {
        "limit_bytes": "limit", "headroom_bytes": "headroom", "used_bytes": "used",
        "unreclaimable_bytes": "unreclaimable"}),
    ("Job CPU", "job.cpu", {"limit_cores": "cores", "used_cores": "in use"}),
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
]  # fmt: skip

# A terminal's lines are wrapped to fit it. Those in a file or a pipe are left whole.
_UNWRAPPED = 1000


def print_snapshot(snapshot: Snapshot) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    figures = Table.grid(padding=(0, 2))
    figures.add_column(style="bold", no_wrap=True)
    figures.add_column(overflow="fold")
    figures.add_row("Node", _text(snapshot.node))
    for label, topic, words in _LINES:
        figures.add_row(label, _line(snapshot, topic, words))
    with console.capture() as captured:
        console.print(figures)
        if snapshot.processes:
            console.print()
            console.print(_processes(snapshot.processes))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _line(snapshot: Snapshot, topic: str, words: dict[str, str]) -> Text:
    names = {f"{topic}.{name}": word for name, word in words.items()}
    parts = [
        f"{word} {_value(snapshot, name)}"
        for name, word in names.items()
        if name in snapshot.metrics
    ]
    leading = next(iter(names))
    if not parts:
        return _text(f"unknown: {snapshot.missing[leading]}", "dim")
    line = _text(", ".join(parts))
    if leading not in snapshot.metrics:
        line += _text(f" ({snapshot.missing[leading]})", "dim")
    return line


def _value(snapshot: Snapshot, name: str) -> str:
    text = by_unit(name, snapshot.metrics[name])
    if name == "job.memory.used_bytes" and snapshot.metrics.get("job.memory.estimated"):
        return f"about {text}"
    origin = snapshot.sources.get(name.rpartition("_")[0])
    return f"{text} ({origin.source})" if origin and ".limit_" in name else text


def _processes(processes: list[Process]) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 1), collapse_padding=True)
    table.add_column("PID", justify="right", no_wrap=True)
    table.add_column("Role", overflow="fold")
    table.add_column("Name", overflow="fold")
    for heading in ("RSS", "PSS", "Private", "CPU", "Threads", "Files"):
        table.add_column(heading, justify="right", no_wrap=True)
    for process in processes:
        files = "/".join(map(_count, (process.open_files, process.open_files_limit)))
        cells = [
            str(process.pid),
            role_label(process.role, process.rank),
            process.name,
            *map(size, (process.rss_bytes, process.pss_bytes, process.private_bytes)),
            duration(process.cpu_seconds),
            _count(process.threads),
            files,
        ]
        table.add_row(*map(_text, cells))
    return table


def _count(number: int | None) -> str:
    return UNKNOWN if number is None else str(number)


def _text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)  # as Text, a name is never taken for markup
