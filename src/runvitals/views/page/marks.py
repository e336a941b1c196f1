"""What is marked on the time axis: findings, and processes that did not end well."""

import time

import msgspec

from runvitals.analysis.events import Death
from runvitals.analysis.report import Report
from runvitals.analysis.rules import RULES
from runvitals.analysis.timeline import Timeline
from runvitals.analysis.wording import describe
from runvitals.core.text import printable
from runvitals.recording.stream import Stream

_DEATHS_MARKED = 200
_LABELS = {rule.kind: rule.label or rule.kind.replace("_", " ") for rule in RULES}


class FindingMark(msgspec.Struct):
    number: int
    node: str
    severity: str
    label: str
    start: float | None
    end: float | None


class DeathMark(msgspec.Struct):
    t: float
    label: str


def finding_marks(report: Report, start_time: float) -> list[FindingMark]:
    def elapsed(moment: float | None) -> float | None:
        return None if moment is None else round(moment - start_time, 3)

    return [
        FindingMark(
            number,
            printable(finding.node),
            finding.severity,
            _LABELS[finding.kind],
            elapsed(finding.start_time),
            elapsed(finding.end_time),
        )
        for number, finding in enumerate(report.findings, 1)
    ]


def death_marks(streams: list[Stream], start_time: float) -> list[DeathMark]:
    """Those of incidents, and the command's own. A job's ordinary ends of its children are not."""
    timeline = Timeline(streams, time.time())
    has_nodes = len({case.node for case in timeline.cases}) > 1
    marks = []
    for death in timeline.select(Death):
        if (death in timeline.incident_of or death.role == "main") and not death.is_unexplained:
            how = f"died by {death.signal}" if death.signal else f"exited with {death.exit_code}"
            label = f"{describe([death.life])} {how}" + f" on {death.case.node}" * has_nodes
            marks.append(DeathMark(round(death.time - start_time, 3), printable(label)))
    return marks[-_DEATHS_MARKED:]
