"""The tables that only the page has."""

from runvitals.analysis.report import Report
from runvitals.core.units import decimal, duration, percent, size
from runvitals.views.page.marks import Json
from runvitals.views.summary_tables import TextTable


def phase_table(report: Report) -> TextTable:
    whole = max(report.duration_seconds or 0, sum(phase.seconds for phase in report.phases))
    rows = []
    for phase in report.phases:
        share = percent(phase.seconds / whole if whole else None)
        rows.append([phase.name, duration(phase.seconds), share, size(phase.peak_memory_bytes)])
    return TextTable(["phase", "time", "share", "peak"], rows, 1)


def death_table(charts: Json) -> TextTable:
    deaths, names = (charts["views"][0]["deaths"], charts["names"]) if charts else ([], {})
    first = int(len(names) == 1)
    rows = [[names[d["node"]], d["label"], d["when"], decimal(d["step"])][first:] for d in deaths]
    return TextTable(["node", "process", "after", "step"][first:], rows, 2 - first)
