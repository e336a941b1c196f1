"""The tables of the page."""

from runvitals.analysis.report import Report
from runvitals.core.units import decimal, duration, size
from runvitals.views.page.marks import Json
from runvitals.views.page.owners import in_natural_order, short_names
from runvitals.views.summary_figures import phase_share
from runvitals.views.summary_tables import TextTable, node_table, process_table

_PROCESSES_SHOWN = 100


def phase_table(report: Report) -> TextTable:
    rows = []
    for phase in report.phases:
        share = phase_share(phase, report)
        rows.append([phase.name, duration(phase.seconds), share, size(phase.peak_memory_bytes)])
    return TextTable(["phase", "time", "share", "peak"], rows, 1)


def tables_below(report: Report, charts: Json) -> dict[str, TextTable]:
    """With several nodes, each row begins with the short name of one."""
    names = short_names(in_natural_order(node.node for node in report.nodes))
    nodes, deaths = node_table(report), charts["views"][0]["deaths"] if charts else []
    nodes.rows.sort(key=lambda row: list(names).index(row[0]))
    if any(name != short for name, short in names.items()):
        rows = [[*row, row[0]] for row in nodes.rows]
        nodes = nodes._replace(headings=[*nodes.headings, "full name"], rows=rows)
    tables = {
        "Deaths": _death_table(deaths, has_nodes=len(names) > 1),
        "Nodes": nodes,
        "Processes": process_table(report, _PROCESSES_SHOWN),
    }
    for table in tables.values() if len(names) > 1 else []:
        for row in table.rows:
            row[0] = names.get(row[0], row[0])
    return tables


def _death_table(deaths: list[Json], *, has_nodes: bool) -> TextTable:
    first = int(not has_nodes)
    rows = [[d["node"], d["label"], d["when"], decimal(d["step"])][first:] for d in deaths]
    return TextTable(["node", "process", "after", "step"][first:], rows, 2 - first)
