"""Findings in brief and in full, and the help."""

from collections.abc import Sequence

from runvitals.analysis.findings import Finding
from runvitals.views.top.drawing import rule
from runvitals.views.top.lines import Line, fitted, line, wrapped

_LABEL = 9
_HELP = {
    "Keys": {
        "q": "quit; also F10 and Ctrl-C",
        "space": "pause the screen, while readings go on; also p",
        "arrows": "move; also j k, PgUp PgDn, Home End",
        "Enter": "open a node; Esc goes back",
        "M P G N": "sort by memory, CPU, GPU memory, PID or node",
        "< >": "sort by the column to the left or right; R reverses",
        "t": "back to the tree, or to the first order; also F5",
        "f d": "all findings, with their advice; all devices",
    },
    "Figures": {
        "left": "what can still be allocated, file cache included; ▼ it is running out",
        "■ □": "the job's memory, and the rest of what is taken",
        "about": "an estimate, carried forward from the last reading of PSS",
        "PRIVATE": "pages that no other process maps; copy-on-write raises it",
        "SHARED": "the rest of RSS; never add these up",
        "hot slow": "heat, or the board, lowers a device's clock",
        "- ?": "unknown; so is a blank in a history",
        "!": "a finding names this process",
    },
}


def help_lines(width: int) -> list[Line]:
    lines = []
    for title, entries in _HELP.items():
        lines.append(rule(title, "", width))
        lines += [line(fitted((key, "bold"), _LABEL), words) for key, words in entries.items()]
    return lines


def finding_lines(
    findings: Sequence[Finding], width: int, height: int, *, with_node: bool
) -> list[Line]:
    """Summaries first, and then as much of the evidence and advice as there is room for."""
    room = width - _LABEL
    heads = [wrapped(f.summary + f", on {f.node}" * with_node, room, "bold") for f in findings]
    spare = height - 1 - sum(map(len, heads))
    lines = []
    for finding, head in zip(findings, heads, strict=True):
        rest = []
        sayings = [wrapped(detail, room) for detail in finding.details]
        for saying in [*sayings, wrapped(finding.advice, room, "cyan")]:
            spare -= len(saying)
            rest += saying * (spare >= 0)  # whole or not at all
        style = "bold red" if finding.severity == "problem" else "bold yellow"
        for number, text in enumerate(head + rest):
            label = "" if number else finding.severity.capitalize()
            lines.append(line(fitted((label, style), _LABEL), text))
    about = f"{len(findings)} · f shows all" * (spare < 0)
    return [rule("Findings", about, width), *lines[: max(1, height - 1)]] if findings else []
