"""The table of a job's processes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from runvitals.core.units import UNKNOWN, size
from runvitals.views.top.lines import Piece, line
from runvitals.views.top.scene import ProcessRow
from runvitals.views.top.table import Column

_DEEPEST = 16  # characters of a branch
_ROLES = {"main": "bold", "rank": "bold", "other": "dim"}
_WIDE = 110


class Branch(NamedTuple):
    member: ProcessRow
    twig: str


def tree(members: Sequence[ProcessRow]) -> list[Branch]:
    """Each under its parent. One whose parent has gone is a root."""
    children: dict[int | None, list[ProcessRow]] = {}
    seen: set[int | None] = set()
    for member in members:  # parents come first, so a reused PID cannot make a loop
        children.setdefault(member.parent_pid if member.parent_pid in seen else None, []).append(
            member
        )
        seen.add(member.pid)
    branches = []
    waiting = [(root, "", "") for root in reversed(children.pop(None, []))]
    while waiting:
        member, twig, stem = waiting.pop()
        branches.append(Branch(member, twig[-_DEEPEST:]))
        for place, child in enumerate(reversed(children.pop(member.pid, []))):
            twig, below = ("├ ", "│ ") if place else ("└ ", "  ")
            waiting.append((child, stem + twig, (stem + below)[-_DEEPEST:]))
    return branches


def process_columns(
    members: Sequence[ProcessRow], blamed: set[int], width: int, *, as_a_tree: bool
) -> list[Column[Branch]]:
    known = {name for member in members for name in member.figures}

    def name(branch: Branch) -> Piece:
        member = branch.member
        return line(
            (branch.twig * as_a_tree, "dim"),
            ("! " * (member.pid in blamed), "bold red"),
            ("ended: " * member.has_ended, "red"),
            (member.name, "bold red" if member.pid in blamed else ""),
            (" ".join(["", *map(_shortened, member.command[1:])]), "dim"),
        )

    def rank(branch: Branch) -> str:
        return "" if branch.member.rank is None else str(branch.member.rank)

    def role(branch: Branch) -> Piece:
        return branch.member.role, _ROLES.get(branch.member.role, "")

    columns: list[Column[Branch]] = [
        Column("PID", 7, lambda b: str(b.member.pid), lambda b: b.member.pid, "N", is_rising=True),
        Column("ROLE", 6, role, lambda b: b.member.role, is_text=True),
        Column("RANK", 5, rank, lambda b: b.member.rank, is_rising=True),
        _figure("CPU%", 5, "cores", lambda cores: f"{cores * 100:.0f}", "P"),
    ]
    if "footprint_bytes" in known:
        columns.append(_figure("FOOTPRINT", 10, "footprint_bytes", size, "M"))
    else:
        columns.append(
            _figure("PRIVATE", 9, "private_bytes", size, "M" * ("private_bytes" in known))
        )
        columns.append(_figure("SHARED", 9, "common_bytes", size))
    columns.append(_figure("RSS", 9, "rss_bytes", size, "M"))
    if "device_memory_bytes" in known:
        columns.append(_figure("GPU", 9, "device_memory_bytes", size, "G"))
    if width >= _WIDE:
        columns.append(_figure("PSS", 9, "pss_bytes", size))
        columns.append(_figure("THREADS", 8, "threads", "{:.0f}".format))
        columns.append(_figure("FILES", 6, "open_files", "{:.0f}".format))
    return [*columns, Column("NAME", 0, name, lambda b: b.member.name, is_text=True)]


def _shortened(word: str) -> str:
    """A script's folder would push its name off the screen."""
    return word.rpartition("/")[2] if word.endswith((".py", ".sh")) and "=" not in word else word


def _figure(
    heading: str, width: int, name: str, show: Callable[[float], str], hotkey: str = ""
) -> Column[Branch]:
    def value(branch: Branch) -> float | None:
        member = branch.member
        return None if member.has_ended and name == "cores" else member.figures.get(name)

    def cell(branch: Branch) -> Piece:
        if (known := value(branch)) is None:
            return UNKNOWN, "dim"
        return show(known), "dim" * branch.member.has_ended

    return Column(heading, width, cell, value, hotkey)
