"""What is marked on the time axis: findings, and processes that did not end well."""

import msgspec

from runvitals.analysis.case import Case
from runvitals.analysis.deaths import list_deaths
from runvitals.analysis.outcome import outcome_of
from runvitals.analysis.report import Report
from runvitals.analysis.wording import describe
from runvitals.core.text import printable
from runvitals.recording.stream import Stream

_DEATHS_MARKED = 200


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
    def elapsed(time: float | None) -> float | None:
        return None if time is None else round(time - start_time, 3)

    return [
        FindingMark(
            number,
            printable(finding.node),
            finding.severity,
            _LABELS.get(finding.kind, finding.kind.replace("_", " ")),
            elapsed(finding.start_time),
            elapsed(finding.end_time),
        )
        for number, finding in enumerate(report.findings, 1)
    ]


def death_marks(streams: list[Stream], start_time: float) -> list[DeathMark]:
    has_nodes = len({stream.header.node for stream in streams}) > 1
    marks = []
    for stream in streams:
        for death in list_deaths(Case(stream, outcome_of(stream, stream.end_time), [])):
            if not death.is_unexplained:
                how = f"died by {death.cause}" if death.cause else f"exited with {death.exit_code}"
                label = f"{describe([death.life])} {how}" + f" on {stream.header.node}" * has_nodes
                t = round(stream.header.time + death.t - start_time, 3)
                marks.append((death.cause is None, DeathMark(t, printable(label))))
    # A script's small commands fail all the time, so signals go first.
    kept = sorted(marks, key=lambda pair: (pair[0], -pair[1].t))[:_DEATHS_MARKED]
    return sorted((mark for _, mark in kept), key=lambda mark: mark.t)


_LABELS = {
    "oom_kill": "OOM kill",
    "killed": "death",
    "copy_on_write": "copy-on-write",
    "shm_full": "/dev/shm full",
    "fd_growth": "open files grow",
    "gpu_memory_growth": "GPU memory growth",
}
