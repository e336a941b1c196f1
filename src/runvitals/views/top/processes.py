"""The table of a job's processes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from runvitals.core.units import UNKNOWN, size
from runvitals.views.top.lines import Piece, line
from runvitals.views.top.model import ProcessRow
from runvitals.views.top.table import Column

_LONGEST_PREFIX = 16
_ROLES = {"main": "bold", "rank": "bold", "other": "dim"}
_WIDE = 110


class TreeRow(NamedTuple):
    process: ProcessRow
    prefix: str  # the lines that join it to its parent


def tree(processes: Sequence[ProcessRow]) -> list[TreeRow]:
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
        rows.append(TreeRow(process, prefix[-_LONGEST_PREFIX:]))
        for siblings_after, child in enumerate(reversed(children.pop(process.pid, []))):
            prefix, below = ("├ ", "│ ") if siblings_after else ("└ ", "  ")
            waiting.append((child, indent + prefix, (indent + below)[-_LONGEST_PREFIX:]))
    return rows


def process_columns(
    processes: Sequence[ProcessRow], blamed: set[int], width: int, *, as_a_tree: bool
) -> list[Column[TreeRow]]:
    known = {name for process in processes for name in process.figures}

    def name(row: TreeRow) -> Piece:
        process = row.process
        return line(
            (row.prefix * as_a_tree, "dim"),
            ("! " * (process.pid in blamed), "bold red"),
            ("ended: " * process.has_ended, "red"),
            (process.name, "bold red" if process.pid in blamed else ""),
            (" ".join(["", *map(_shortened, process.command[1:])]), "dim"),
        )

    def pid(row: TreeRow) -> int:
        return row.process.pid

    def rank(row: TreeRow) -> str:
        return "" if row.process.rank is None else str(row.process.rank)

    def role(row: TreeRow) -> Piece:
        return row.process.role, _ROLES.get(row.process.role, "")

    columns: list[Column[TreeRow]] = [
        Column("PID", 7, lambda r: str(pid(r)), pid, "N", is_rising=True),
        Column("ROLE", 6, role, lambda r: r.process.role, is_text=True),
        Column("RANK", 5, rank, lambda r: r.process.rank, is_rising=True),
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
    return [*columns, Column("NAME", 0, name, lambda r: r.process.name, is_text=True)]


def _shortened(word: str) -> str:
    """A script's folder would push its name off the screen."""
    return word.rpartition("/")[2] if word.endswith((".py", ".sh")) and "=" not in word else word


def _figure(
    heading: str, width: int, name: str, show: Callable[[float], str], hotkey: str = ""
) -> Column[TreeRow]:
    def value(row: TreeRow) -> float | None:
        process = row.process
        return None if process.has_ended and name == "cores" else process.figures.get(name)

    def cell(row: TreeRow) -> Piece:
        if (known := value(row)) is None:
            return UNKNOWN, "dim"
        return show(known), "dim" * row.process.has_ended

    return Column(heading, width, cell, value, hotkey)
