"""What is marked on the time axis: findings, and the deaths that matter."""

import time
from typing import Any

from runvitals.analysis.events import Death
from runvitals.analysis.report import Report
from runvitals.analysis.rules import RULES
from runvitals.analysis.timeline import Timeline
from runvitals.analysis.wording import describe, elapsed
from runvitals.core.text import printable
from runvitals.recording.stream import Stream

Json = dict[str, Any]  # as the page's scripts read it

_LABELS = {rule.kind: rule.label or rule.kind.replace("_", " ") for rule in RULES}


def finding_marks(report: Report, start_time: float) -> list[Json]:
    return [
        {
            "number": number,
            "node": printable(finding.node),
            "severity": finding.severity,
            "label": _LABELS[finding.kind],
            "start": _elapsed(finding.start_time, start_time),
            "end": _elapsed(finding.end_time, start_time),
        }
        for number, finding in enumerate(report.findings, 1)
    ]


def death_marks(streams: list[Stream], start_time: float) -> list[Json]:
    """Deaths in an incident, and the main process's. Children that the job ends are left out."""
    timeline = Timeline(streams, time.time())
    return [
        {
            "t": _elapsed(death.time, start_time),
            "when": elapsed(death.case, death.t),  # in the words of its finding
            "node": printable(death.case.node),
            "step": death.step,
            "label": printable(f"{describe([death.life])} {_how(death)}"),
        }
        for death in timeline.select(Death)
        if (death in timeline.incident_of or death.role == "main") and not death.is_unexplained
    ]


def _how(death: Death) -> str:
    return f"died by {death.signal}" if death.signal else f"exited with {death.exit_code}"


def _elapsed(moment: float | None, start_time: float) -> float | None:
    return None if moment is None else round(moment - start_time, 3)
