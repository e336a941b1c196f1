"""What a team's CI may ask of a report."""

from collections.abc import Iterator

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.core.errors import CannotDo
from runvitals.core.units import duration, size


def failed_checks(report: Report, *, no_problem: bool, most_bytes: int | None) -> list[str]:
    """A line for each failure. With none, the record must be whole enough to prove a pass."""
    failures = list(_problems(report)) if no_problem else []
    failures += [] if most_bytes is None else _excesses(report, most_bytes)
    is_asked = no_problem or most_bytes is not None
    if is_asked and not failures and (doubt := _doubt(report, most_bytes)):
        raise CannotDo(f"cannot check the job: {doubt}")
    return failures


def _problems(report: Report) -> Iterator[str]:
    for finding in report.findings:
        if finding.severity == "problem":
            where = _where(report, finding.node)
            yield f"a problem was found{where}: {finding.summary} [{finding.kind}]"


def _excesses(report: Report, most_bytes: int) -> Iterator[str]:
    for node in report.nodes:
        lower, peak, _ = _checked_peak(node)
        if lower > most_bytes:
            files = " with its mapped files" * (not node.peak_unreclaimable_bytes)
            yield (
                f"the job held {size(peak)}{files}{_where(report, node.node)}, which is "
                f"{size(peak - most_bytes)} over the {size(most_bytes)} allowed"
            )


def _checked_peak(node: NodeSummary) -> tuple[int, int, int]:
    """Between its bounds, and without mapped files where those can be told apart."""
    peak = node.peak_unreclaimable_bytes or node.peak_memory_bytes or 0
    below, above = node.peak_margins
    return peak - below, peak, peak + above


def _doubt(report: Report, most_bytes: int | None) -> str | None:
    if (missed := report.unmeasured) and (most_bytes is not None or not missed.is_partial):
        return f"{missed.reason}, so that work was not measured. {missed.advice}"
    unseen = [_where(report, node.node) for node in report.nodes if not node.peak_memory_bytes]
    if unseen or not report.nodes:
        return "no process was seen" + "".join(unseen[:1])
    for node in report.nodes:
        lower, _, upper = _checked_peak(node)
        if most_bytes is not None and upper > most_bytes:
            return (
                f"its peak{_where(report, node.node)} was between {size(lower)} and {size(upper)}, "
                f"so it may or may not be over the {size(most_bytes)} allowed"
            )
    if report.outcome.kind == "cut_off":
        return f"its record is cut off after {duration(report.duration_seconds)}"
    return "it is still running" if report.outcome.kind == "running" else None


def _where(report: Report, node: str) -> str:
    return f" on {node}" * (len(report.nodes) > 1)
