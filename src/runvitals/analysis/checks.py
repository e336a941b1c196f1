"""What a team's CI may ask of a report."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.core.units import duration, size


class Judgement(NamedTuple):
    result: Literal["pass", "fail", "doubt"]
    text: str  # with the figure that was judged


def judge_report(report: Report, *, no_problem: bool, most_bytes: int | None) -> list[Judgement]:
    """Nothing passes unless the record is whole enough to prove it."""
    found = list(_problems(report)) if no_problem else []
    found += [] if most_bytes is None else _peaks(report, most_bytes)
    is_asked = no_problem or most_bytes is not None
    if is_asked and (why := why_incomplete(report, needs_figures=most_bytes is not None)):
        failures = [each for each in found if each.result == "fail"]
        return [*failures, Judgement("doubt", f"cannot check the job: {why}")]
    return found


def _problems(report: Report) -> Iterator[Judgement]:
    problems = [each for each in report.findings if each.severity == "problem"]
    for finding in problems:
        where = _where(report, finding.node)
        yield Judgement("fail", f"a problem was found{where}: {finding.summary} [{finding.kind}]")
    if not problems:
        notes = ", ".join(dict.fromkeys(each.kind for each in report.findings))
        yield Judgement("pass", "no problem was found" + f", only notes [{notes}]" * bool(notes))


def _peaks(report: Report, most_bytes: int) -> Iterator[Judgement]:
    """A judgement for each node that does not pass, or else for the one with the highest peak."""
    nodes = sorted(report.nodes, key=lambda node: -checked_peak(node)[1])
    found = [_peak(node, _where(report, node.node), most_bytes) for node in nodes]
    yield from [each for each in found if each.result != "pass"] or found[:1]


def _peak(node: NodeSummary, where: str, most_bytes: int) -> Judgement:
    lower, peak, upper = checked_peak(node)
    allowed = f"the {size(most_bytes)} allowed"
    files = " with its mapped files" * (not node.peak_unreclaimable_bytes)
    held = f"the job held {size(peak)}{files}{where}"
    if lower > most_bytes:
        return Judgement("fail", f"{held}, which is {size(peak - most_bytes)} over {allowed}")
    if upper > most_bytes:
        text = f"its peak{where} was between {size(lower)} and {size(upper)}"
        return Judgement(
            "doubt", f"cannot check the job: {text}, so it may or may not be over {allowed}"
        )
    text = f"{held}, which is within {allowed}"
    if size(node.peak_memory_bytes) != size(peak):
        text += f"; its peak of {size(node.peak_memory_bytes)} includes mapped files"
        text += ", which do not count"
    return Judgement("pass", text)


def checked_peak(node: NodeSummary) -> tuple[int, int, int]:
    """The lower bound, the peak and the upper bound, without mapped files where known."""
    peak = node.peak_unreclaimable_bytes or node.peak_memory_bytes or 0
    below, above = node.peak_margins
    return peak - below, peak, peak + above


def why_incomplete(report: Report, *, needs_figures: bool) -> str | None:
    if (missed := report.unmeasured) and (needs_figures or not missed.is_partial):
        return f"{missed.reason}, so that work was not measured. {missed.advice}"
    unseen = [_where(report, node.node) for node in report.nodes if not node.peak_memory_bytes]
    if unseen or not report.nodes:
        return "no process was seen" + "".join(unseen[:1])
    if report.outcome.kind == "cut_off":
        return f"its record is cut off after {duration(report.duration_seconds)}"
    return "it is still running" if report.outcome.kind == "running" else None


def _where(report: Report, node: str) -> str:
    return f" on {node}" * (len(report.nodes) > 1)
