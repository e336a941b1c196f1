"""What a team's CI may ask of a report. Each check gives a line for each way in which it fails."""

from runvitals.diagnosis.report import Report
from runvitals.model.errors import CannotDo
from runvitals.model.units import size


def problems(report: Report) -> list[str]:
    if report.peak_memory_bytes is None and not report.findings:
        raise CannotDo("cannot check for problems: no process was seen")
    return [
        f"a problem was found{_where(report, finding.node)}: {finding.summary}"
        for finding in report.findings
        if finding.severity == "problem"
    ]


def excesses(report: Report, most_bytes: int) -> list[str]:
    """Mapped files do not count, where they can be told from the rest."""
    peaks = {n.node: n.peak_unreclaimable_bytes or n.peak_memory_bytes for n in report.nodes}
    lines = [
        f"the job held {size(peak)}{_where(report, node)}, which is {size(peak - most_bytes)} "
        f"over the {size(most_bytes)} allowed"
        for node, peak in peaks.items()
        if peak and peak > most_bytes
    ]
    unknown = [_where(report, node) for node, peak in peaks.items() if not peak]
    if not lines and (unknown or not peaks):
        raise CannotDo(f"cannot check the job's memory: no process was seen{''.join(unknown[:1])}")
    return lines


def _where(report: Report, node: str) -> str:
    return f" on {node}" * (len(report.nodes) > 1)
