"""The summary's tables of nodes and processes."""

import operator
from collections.abc import Iterable
from typing import NamedTuple

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import ProcessSummary, Report
from runvitals.core.text import printable
from runvitals.core.units import UNKNOWN, counted, decimal, duration, rank_ranges, size
from runvitals.views.alike import fold, highest
from runvitals.views.labels import role_label

_GROUPS_IN_A_LINE, _RANGES_SHOWN = 3, 4
_NOTABLE_SHARE = 0.05  # of the largest process; below it are shells and small helpers
_PROCESS_SIZES = {  # a column that is wholly unknown is left out
    "peak RSS": "peak_rss_bytes",
    "peak private": "peak_private_bytes",
    "peak footprint": "peak_footprint_bytes",
    "peak GPU": "peak_device_memory_bytes",
}


class TextTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]  # without any, the table is not shown
    text_columns: int  # figures follow them
    more: int = 0  # rows that are left out

    def aligned(self) -> list[str]:
        columns = []
        for index, column in enumerate(zip(self.headings, *self.rows, strict=True)):
            cells = list(map(printable, column))
            pad, width = str.ljust if index < self.text_columns else str.rjust, max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(row) for row in zip(*columns, strict=True)]
        return lines + [f"and {self.more} more"] * bool(self.more) if self.rows else []


def node_table(report: Report, *, is_folded: bool = False) -> TextTable:
    """A folded row has the highest of each figure."""
    groups = _alike_nodes(report) if is_folded else [[node] for node in report.nodes]
    rows = [_node_row(group) for group in groups if len(report.nodes) > 1]
    return TextTable(["node", "ranks", "peak", "limit", "cores"], rows, 2)


def node_lines(report: Report) -> list[str]:
    """Nodes that are all alike take one line, since the lines Memory and CPU have the figures."""
    if len(report.nodes) < 2 or len(_alike_nodes(report)) > 1:
        return node_table(report, is_folded=True).aligned()
    names, ranks, *_ = _node_row(report.nodes)
    return [f"{len(report.nodes)} alike: {names}" + f", with ranks {ranks}" * (ranks != UNKNOWN)]


def _alike_nodes(report: Report) -> list[list[NodeSummary]]:
    """Those that failed or have a finding come first, apart from the rest."""
    named = {report.node} if report.outcome.kind in FAILURES else set()
    for finding in report.findings:
        nodes = finding.evidence.get("nodes")
        named.update(nodes if isinstance(nodes, list) else [finding.node])
    return fold(
        sorted(report.nodes, key=lambda node: node.node not in named),
        lambda n: (n.node in named, len(n.ranks), n.peak_memory_bytes is None),
        lambda node: (node.peak_memory_bytes, node.memory_limit_bytes),
        lambda node: [node.mean_cpu_cores],
    )


def _node_row(nodes: list[NodeSummary]) -> list[str]:
    return [
        _node_names(nodes),
        some_ranks(rank for node in nodes for rank in node.ranks) or UNKNOWN,
        size(highest(node.peak_memory_bytes for node in nodes)),
        size(highest(node.memory_limit_bytes for node in nodes)),
        decimal(highest(node.mean_cpu_cores for node in nodes)),
    ]


def _node_names(nodes: list[NodeSummary]) -> str:
    names = [node.node for node in nodes]
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


def process_table(report: Report, at_most: int, *, is_folded: bool = False) -> TextTable:
    """A folded row has the highest of each figure."""
    if not any(process.peak_rss_bytes for process in report.processes):
        return TextTable([], [], 0)
    groups = _alike_processes(report) if is_folded else [[each] for each in report.processes]
    chosen = _most_important(report, groups, at_most)
    first = int(len(report.nodes) == 1)
    sizes = {
        heading: field
        for heading, field in _PROCESS_SIZES.items()
        if any(getattr(process, field) is not None for process in report.processes)
    }
    rows = []
    for group in chosen:
        one, nodes = group[0], {process.node for process in group}
        node = one.node if len(nodes) == 1 else f"{len(nodes)} nodes"
        pid = str(one.pid) if len(group) == 1 else f"{len(group)} alike"
        figures = [size(highest(getattr(p, field) for p in group)) for field in sizes.values()]
        cpu = duration(highest(process.cpu_seconds for process in group))
        rows.append([node, pid, _role(group), one.name, *figures, cpu][first:])
    headings = ["node", "pid", "role", "name", *sizes, "CPU time"][first:]
    return TextTable(headings, rows, 4 - first, _left_out(report, chosen))


def process_line(report: Report) -> list[str]:
    """For a healthy run. Where there is one process, the line on memory has said it all."""
    is_a_mac = any(process.peak_footprint_bytes for process in report.processes)
    heading = "peak footprint" if is_a_mac else "peak RSS"
    peak = operator.attrgetter(_PROCESS_SIZES[heading])
    least = (highest(map(peak, report.processes)) or 0) * _NOTABLE_SHARE
    groups = [g for g in _alike_processes(report) if (highest(map(peak, g)) or 0) > least]
    if sum(map(len, groups)) < 2:
        return []
    parts = []
    for group in (chosen := _most_important(report, groups, _GROUPS_IN_A_LINE)):
        role, many = group[0].role, len(group) > 1
        who = _role(group) if role in ("main", "rank") else group[0].name
        if role == "worker":
            who = counted(len(group), "worker")
        elif many and group[0].rank is None:
            who = f"{len(group)} {who} processes"
        private = highest(process.peak_private_bytes for process in group)
        own = f" ({size(private)} private)" * (role == "worker" and private is not None)
        parts.append(f"{who} {size(highest(map(peak, group)))}{' each' * many}{own}")
    more = _left_out(report, chosen)
    return [f"{heading}: {'; '.join(parts)}" + f"; and {more} more" * bool(more)]


def _alike_processes(report: Report) -> list[list[ProcessSummary]]:
    at_fault = _at_fault(report)
    return fold(
        report.processes,
        lambda p: (p.role, p.name, (p.node, p.pid) in at_fault, p.peak_rss_bytes is None),
        lambda process: [getattr(process, field) for field in _PROCESS_SIZES.values()],
    )


def _at_fault(report: Report) -> set[tuple[str, int]]:
    return {(finding.node, pid) for finding in report.findings for pid in finding.pids}


def _most_important(
    report: Report, groups: list[list[ProcessSummary]], count: int
) -> list[list[ProcessSummary]]:
    at_fault = _at_fault(report)

    def importance(group: list[ProcessSummary]) -> tuple[bool, bool, int]:
        one = group[0]
        is_a_worker = one.role == "worker"  # a trainer under a shell is as large as its forks
        rss = (one.peak_rss_bytes or 0) // (1 + is_a_worker)
        return (one.node, one.pid) in at_fault, one.role in ("main", "rank"), rss

    chosen = set(map(id, sorted(groups, key=importance, reverse=True)[:count]))
    return [group for group in groups if id(group) in chosen]


def _left_out(report: Report, shown: list[list[ProcessSummary]]) -> int:
    return len(report.processes) - sum(map(len, shown)) + report.processes_left_out


def _role(group: list[ProcessSummary]) -> str:
    role, ranks = group[0].role, {each.rank for each in group if each.rank is not None}
    if len(ranks) < 2:
        return role_label(role, min(ranks, default=None))
    return f"ranks {some_ranks(ranks)}" if role == "rank" else f"{role} (ranks {some_ranks(ranks)})"


def some_ranks(ranks: Iterable[int]) -> str:
    return rank_ranges(list(ranks), _RANGES_SHOWN)
