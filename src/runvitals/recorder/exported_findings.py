"""The findings of a recorder's stream, for a dashboard that takes them."""

import time
from collections.abc import Iterable, Iterator

from runvitals.analysis.findings import Finding
from runvitals.analysis.report import build_report
from runvitals.export.sinks import DataPoint
from runvitals.recorder.closing import other_ranks
from runvitals.recording.stream import Stream

_SECONDS_BETWEEN_LOOKS = 60


def with_findings(
    points: Iterable[DataPoint], stream: Stream, folder: str, *, speaks_for_node: bool
) -> Iterator[DataPoint]:
    """Each finding once while the job runs, and then all that stand at its end.

    `stream` is the one that taking the points adds to.
    """

    def own(findings: list[Finding]) -> list[Finding]:
        pids = {life.process.pid for life in stream.rollup.lives.values()}
        return [f for f in findings if (pids.intersection(f.pids) if f.pids else speaks_for_node)]

    told: set[object] = set()
    due = _SECONDS_BETWEEN_LOOKS
    stream.recorder_alive = True
    for point in points:
        if stream.rollup.t >= due and stream.rollup.end is None:
            due = int(stream.rollup.t) + _SECONDS_BETWEEN_LOOKS
            findings = own(build_report([stream], point.time).findings)
            keyed = {(f.kind, f.severity, *f.pids): f for f in findings}
            point = point._replace(findings=[f for key, f in keyed.items() if key not in told])
            told.update(keyed)
        yield point
    stream.recorder_alive = False
    # With the node's other ranks, so that one which only felt another's failure is not blamed.
    others = other_ranks(stream, folder) if stream.header.rank is not None else []
    if findings := own(build_report([stream, *others], time.time()).findings):
        yield DataPoint(stream.end_time, 0, {}, findings=findings, is_final=True)
