"""The summary's findings, and what to ask for next time."""

from runvitals.analysis.report import Report
from runvitals.core.units import counted, size

_SHOWN = 6


def finding_blocks(report: Report) -> list[dict[str, list[str]]]:
    """Each is a label and its lines: the cause, the evidence, and what to do."""
    blocks = [
        {
            finding.severity.capitalize(): [
                finding.summary + f", on {finding.node}" * (len(report.nodes) > 1),
                *finding.details,
                finding.advice,
            ]
        }
        for finding in report.findings[:_SHOWN]
    ]
    if (more := len(report.findings) - _SHOWN) > 0:
        blocks.append({"": [f"and {more} more, which `runvitals report --json` has"]})
    return blocks


def request_lines(report: Report) -> list[str]:
    if (request := report.request) is None:
        return []
    parts = []
    if request.memory_bytes:
        parts.append(
            "at least " * request.memory_is_a_floor + f"{size(request.memory_bytes)} of memory"
        )
    if request.cores:
        parts.append("at least " * request.cores_are_a_floor + counted(request.cores, "core"))
    return [" and ".join(parts) + " for each node" * (len(report.nodes) > 1)]
