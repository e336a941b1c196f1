"""The summary of a job of many nodes, on one screen: the spread, and the nodes that stand out."""

import math

from runvitals.analysis.findings import Finding, without_repeats
from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import Report
from runvitals.core.units import counted, decimal, size
from runvitals.views.alike import SPREAD, SPREAD_BYTES
from runvitals.views.device_summary import device_spread
from runvitals.views.layout import LABEL_WIDTH, labelled, paragraphs
from runvitals.views.spread import some, spread_lines
from runvitals.views.summary import finding_lines, headline, origin, record_lines, survivor_lines
from runvitals.views.summary_figures import figures
from runvitals.views.summary_tables import process_line, some_ranks

MANY_NODES = 13
_COLUMNS, _ROWS = 80, 23  # the shell's prompt takes one more
_KINDS_SHOWN = 4
_FIRST_TO_GO = ("Labels", "Started", "Command", "Processes", "Granted", "CPU", "Time")
_LAST_TO_GO = ("GPU", "Nodes")  # after the details of the later findings


def summary_of_many(report: Report, folder: str | None, *, is_later: bool = False) -> str:
    """The least important lines are dropped until it fits. The first finding stays whole."""
    ranks = some_ranks(rank for node in report.nodes for rank in node.ranks)
    sections = figures(report)
    sections["GPU"] = device_spread(report) or sections.get("GPU", [])
    sections |= {
        "Nodes": [str(len(report.nodes)) + f", with ranks {ranks}" * bool(ranks), *_nodes(report)],
        "Processes": process_line(report),
        "Living on": survivor_lines(report),
        **(origin(report) if is_later else {}),
        "Record": [*record_lines(report, folder), "`runvitals report --json` has every node"],
    }
    kinds = _by_kind(report)
    shown = kinds[:_KINDS_SHOWN]
    for kind, first in zip(shown, without_repeats([kind[0] for kind in shown]), strict=True):
        kind[0] = first
    left_out = sum(map(len, kinds[_KINDS_SHOWN:]))
    hints = {"Stood at": report.stood_at, "Hint": report.to_see_more}
    closing = labelled({"": [f"and {counted(left_out, 'more finding')}"] * bool(left_out)})
    closing += labelled({label: [text] for label, text in hints.items() if text})
    brief: set[object] = set()  # dropped labels, and the indexes of kinds cut to their first line
    for going in (None, *_FIRST_TO_GO, *range(len(shown) - 1, 0, -1), *_LAST_TO_GO):
        brief.add(going)
        findings = [x for n, kind in enumerate(shown) for x in _kind(report, kind, n not in brief)]
        rest = {label: lines for label, lines in sections.items() if label not in brief}
        text = paragraphs([[headline(report)], findings + closing, labelled(rest)])
        if sum(math.ceil(len(line) / _COLUMNS) or 1 for line in text.splitlines()) <= _ROWS:
            break
    return text


def _by_kind(report: Report) -> list[list[Finding]]:
    """Findings by kind. Each list begins with the node that failed first, or the most urgent."""
    kinds: dict[object, list[Finding]] = {}
    for each in report.findings:
        kinds.setdefault((each.kind, each.severity, each.evidence.get("type")), []).append(each)
    failed = report.node if report.outcome.kind in FAILURES else None

    def order(finding: Finding) -> tuple[bool, float]:
        left = finding.evidence.get("seconds_left")
        return finding.node != failed, left if isinstance(left, int | float) else math.inf

    return [sorted(findings, key=order) for findings in kinds.values()]


def _kind(report: Report, findings: list[Finding], is_in_full: bool) -> list[str]:
    first, *others = findings
    [(label, lines)] = finding_lines(report, first, width=_COLUMNS - LABEL_WIDTH).items()
    nodes = some(list(dict.fromkeys(each.node for each in others)))
    more = [f"{len(others)} more of this kind, on {nodes}"] * bool(others)
    return labelled({label: (lines if is_in_full else lines[:1]) + more})


def _nodes(report: Report) -> list[str]:
    peaks = [(node.node, node.peak_memory_bytes) for node in report.nodes]
    cores = [(node.node, node.mean_cpu_cores) for node in report.nodes]
    lines = spread_lines("peak", peaks, size, SPREAD_BYTES)
    return lines + spread_lines("mean cores", cores, decimal, SPREAD)
