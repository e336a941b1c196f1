"""What a team's CI may ask of a report."""

from collections.abc import Iterator

from runvitals.analysis.report import Report
from runvitals.core.errors import CannotDo
from runvitals.core.units import duration, size


def failed_checks(report: Report, *, no_problem: bool, most_bytes: int | None) -> list[str]:
    """A line for each failure. With none, the record must be whole enough to prove a pass."""
    failures = list(_problems(report)) if no_problem else []
    failures += [] if most_bytes is None else _excesses(report, most_bytes)
    if not failures and (no_problem or most_bytes is not None) and (doubt := _doubt(report)):
        raise CannotDo(f"cannot check the job: {doubt}")
    return failures


def _problems(report: Report) -> Iterator[str]:
    for finding in report.findings:
        if finding.severity == "problem":
            yield f"a problem was found{_where(report, finding.node)}: {finding.summary}"


def _excesses(report: Report, most_bytes: int) -> Iterator[str]:
    for node in report.nodes:
        if (peak := node.peak_unreclaimable_bytes or node.peak_memory_bytes or 0) > most_bytes:
            files = " with its mapped files" * (not node.peak_unreclaimable_bytes)
            yield (
                f"the job held {size(peak)}{files}{_where(report, node.node)}, which is "
                f"{size(peak - most_bytes)} over the {size(most_bytes)} allowed"
            )


def _doubt(report: Report) -> str | None:
    unseen = [_where(report, node.node) for node in report.nodes if not node.peak_memory_bytes]
    if unseen or not report.nodes:
        return "no process was seen" + "".join(unseen[:1])
    if report.outcome.kind == "cut_off":
        return f"its record is cut off after {duration(report.duration_seconds)}"
    return "it is still running" if report.outcome.kind == "running" else None


def _where(report: Report, node: str) -> str:
    return f" on {node}" * (len(report.nodes) > 1)
