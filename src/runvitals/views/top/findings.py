"""Findings, in as much detail as there is room for."""

from collections.abc import Iterator

from runvitals.analysis.findings import Finding, without_repeats
from runvitals.views.top.lines import LABEL_WIDTH, SEVERITY_COLOURS, Line, labelled, rule, wrapped
from runvitals.views.top.model import ScreenData
from runvitals.views.tracebacks import tracebacks


def finding_lines(
    data: ScreenData, width: int, height: int, *, with_stacks: bool = False
) -> list[Line]:
    """Summaries first, and then as much of the evidence and advice as there is room for."""
    findings, room = list(without_repeats(data.findings)), width - LABEL_WIDTH
    heads = [wrapped(f.title(has_nodes=data.is_a_list), room, "bold") for f in findings]
    spare = height - 1 - sum(map(len, heads))
    lines = []
    for finding, head in zip(findings, heads, strict=True):
        rest = []
        paragraphs = [wrapped(detail, room) for detail in finding.details]
        for paragraph in [*paragraphs, wrapped(finding.advice, room, "cyan")]:
            spare -= len(paragraph)
            rest += paragraph * (spare >= 0)  # whole or not at all
        if with_stacks:
            rest += _stack_lines(finding, room)
        style = f"bold {SEVERITY_COLOURS[finding.severity]}"
        for number, text in enumerate(head + rest):
            label = "" if number else finding.severity.capitalize()
            lines.append(labelled(label, text, style=style))
    about = f"{len(findings)} · f shows all" * (spare < 0)
    return [rule("Findings", about, width), *lines[: max(1, height - 1)]] if findings else []


def _stack_lines(finding: Finding, width: int) -> Iterator[Line]:
    for traceback in tracebacks(finding):
        yield []
        yield from wrapped(traceback.title, width, "bold")
        for text, is_users_own in traceback.lines:
            yield from wrapped(f"  {text}", width, "" if is_users_own else "dim")
