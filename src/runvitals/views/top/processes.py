"""The table of a job's processes."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from runvitals.core.units import UNKNOWN, duration, size
from runvitals.views.top.lines import SEVERITY_COLOURS, Line, Piece, faded, line, rule
from runvitals.views.top.model import NodeView, ProcessRow
from runvitals.views.top.table import Column, Viewport, side_by_side

_LONGEST_PREFIX = 16
_ROLES = defaultdict(str, main="bold", rank="bold", other="dim")
_WIDE = 110
_NOTABLE_AGE_SECONDS = 2


def process_table(viewport: Viewport, node: NodeView, width: int, height: int) -> list[Line]:
    processes = _tree(node.processes or ())
    columns = viewport.columns = _columns(processes, width, as_a_tree=not viewport.order.heading)
    rows, about = viewport.rows_in_view(processes, height - 2)
    if (node.pss_age_seconds or 0) >= _NOTABLE_AGE_SECONDS:
        when = "ago" if node.is_current else "earlier"
        about += f" · private and shared read {duration(node.pss_age_seconds)} {when}"
    lines = [viewport.headings()]
    lines += [side_by_side(columns, [column.cell(row) for column in columns]) for row in rows]
    if node.status == "stale":
        lines = list(map(faded, lines))
    return [rule("Processes", about, width), *lines]


def _tree(processes: Sequence[ProcessRow]) -> list[ProcessRow]:
    """Each under its parent. One whose parent has gone is a root."""
    children: dict[int | None, list[ProcessRow]] = {}
    seen: set[int | None] = set()
    for process in processes:  # parents come first, so a reused PID cannot make a loop
        parent = process.parent_pid if process.parent_pid in seen else None
        children.setdefault(parent, []).append(process)
        seen.add(process.pid)
    rows = []
    waiting = [(root, "", "") for root in reversed(children.pop(None, []))]
    while waiting:
        process, prefix, indent = waiting.pop()
        rows.append(process._replace(branch=prefix[-_LONGEST_PREFIX:]))
        for siblings_after, child in enumerate(reversed(children.pop(process.pid, []))):
            prefix, below = ("├ ", "│ ") if siblings_after else ("└ ", "  ")
            waiting.append((child, indent + prefix, (indent + below)[-_LONGEST_PREFIX:]))
    return rows


def _columns(
    processes: list[ProcessRow], width: int, *, as_a_tree: bool
) -> list[Column[ProcessRow]]:
    known = {name for process in processes for name in process.figures}

    def name(process: ProcessRow) -> Piece:
        colour = SEVERITY_COLOURS[process.severity]
        return line(
            (process.branch * as_a_tree, "dim"),
            ("! " * bool(colour), f"bold {colour}"),
            ("ended: " * process.has_ended, colour),
            (process.name, f"bold {colour}" if colour else ""),
            (" ".join(["", *map(_shortened, process.command[1:])]), "dim"),
        )

    columns: list[Column[ProcessRow]] = [
        Column("PID", 7, lambda p: str(p.pid), lambda p: p.pid, "N", is_rising=True),
        Column("ROLE", 6, lambda p: (p.role, _ROLES[p.role]), lambda p: p.role, is_text=True),
        Column("RANK", 5, _rank, lambda p: p.rank, is_rising=True),
        _figure("CPU%", 5, "cores", lambda cores: f"{cores * 100:.0f}", "P"),
    ]
    if "footprint_bytes" in known:
        columns.append(_figure("FOOTPRINT", 10, "footprint_bytes", size, "M"))
    else:
        hotkey = "M" if "private_bytes" in known else ""  # the first column with it takes the key
        columns.append(_figure("PRIVATE", 9, "private_bytes", size, hotkey))
        columns.append(_figure("SHARED", 9, "common_bytes", size))
    columns.append(_figure("RSS", 9, "rss_bytes", size, "M"))
    if "device_memory_bytes" in known:
        columns.append(_figure("GPU", 9, "device_memory_bytes", size, "G"))
    if width >= _WIDE:
        columns.append(_figure("PSS", 9, "pss_bytes", size))
        columns.append(_figure("THREADS", 8, "threads", "{:.0f}".format))
        columns.append(_figure("FILES", 6, "open_files", "{:.0f}".format))
    return [*columns, Column("NAME", 0, name, lambda p: p.name, is_text=True)]


def _rank(process: ProcessRow) -> str:
    return "" if process.rank is None else str(process.rank)


def _shortened(word: str) -> str:
    """A script's folder would push its name off the screen."""
    return word.rpartition("/")[2] if word.endswith((".py", ".sh")) and "=" not in word else word


def _figure(
    heading: str, width: int, name: str, show: Callable[[float], str], hotkey: str = ""
) -> Column[ProcessRow]:
    def value(process: ProcessRow) -> float | None:
        return None if process.has_ended and name == "cores" else process.figures.get(name)

    def cell(process: ProcessRow) -> Piece:
        if (known := value(process)) is None:
            return UNKNOWN, "dim"
        return show(known), "dim" * process.has_ended

    return Column(heading, width, cell, value, hotkey)
