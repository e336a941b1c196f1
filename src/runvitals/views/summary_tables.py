"""The summary's tables of nodes and processes."""

from typing import NamedTuple

from runvitals.analysis.report import ProcessSummary, Report
from runvitals.core.units import UNKNOWN, decimal, duration, rank_ranges, size
from runvitals.views.labels import role_label

_PROCESS_SIZES = {  # a column that is wholly unknown is left out
    "peak RSS": "peak_rss_bytes",
    "peak private": "peak_private_bytes",
    "peak footprint": "peak_footprint_bytes",
    "peak GPU": "peak_device_memory_bytes",
}


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # figures follow them
    more: int = 0  # rows that are left out


def node_table(report: Report) -> Table | None:
    rows = [
        [
            node.node,
            rank_ranges(node.ranks) or UNKNOWN,
            size(node.peak_memory_bytes),
            size(node.memory_limit_bytes),
            UNKNOWN if node.mean_cpu_cores is None else decimal(node.mean_cpu_cores),
        ]
        for node in report.nodes
    ]
    return Table(["node", "ranks", "peak", "limit", "cores"], rows, 2) if len(rows) > 1 else None


def process_table(report: Report, at_most: int) -> Table | None:
    if not any(process.peak_rss_bytes for process in report.processes):
        return None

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
    return Table(headings, rows, 4 - first, more)
