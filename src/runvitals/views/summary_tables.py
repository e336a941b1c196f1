"""The summary's tables of nodes and processes."""

from typing import NamedTuple

from runvitals.analysis.report import ProcessSummary, Report
from runvitals.core.text import printable
from runvitals.core.units import UNKNOWN, decimal, duration, rank_ranges, size
from runvitals.views.labels import role_label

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


def node_table(report: Report) -> TextTable:
    rows = []
    for node in report.nodes:
        ranks, cores = rank_ranges(node.ranks) or UNKNOWN, decimal(node.mean_cpu_cores)
        memory = size(node.peak_memory_bytes), size(node.memory_limit_bytes)
        rows.append([node.node, ranks, *memory, cores])
    return TextTable(["node", "ranks", "peak", "limit", "cores"], rows if len(rows) > 1 else [], 2)


def process_table(report: Report, at_most: int) -> TextTable:
    if not any(process.peak_rss_bytes for process in report.processes):
        return TextTable([], [], 0)

    def importance(process: ProcessSummary) -> tuple[bool, int]:
        is_a_worker = process.role == "worker"  # a trainer under a shell is as large as its forks
        return process.role in ("main", "rank"), (process.peak_rss_bytes or 0) // (1 + is_a_worker)

    chosen = set(map(id, sorted(report.processes, key=importance, reverse=True)[:at_most]))
    first = int(len(report.nodes) == 1)
    sizes = {
        heading: field
        for heading, field in _PROCESS_SIZES.items()
        if any(getattr(process, field) is not None for process in report.processes)
    }
    rows = []
    for process in report.processes:
        if id(process) in chosen:
            figures = [size(getattr(process, field)) for field in sizes.values()]
            labels = process.node, str(process.pid), role_label(process.role, process.rank)
            rows.append([*labels, process.name, *figures, duration(process.cpu_seconds)][first:])
    headings = ["node", "pid", "role", "name", *sizes, "CPU time"][first:]
    more = len(report.processes) - len(chosen) + report.processes_left_out
    return TextTable(headings, rows, 4 - first, more)
