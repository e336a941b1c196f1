"""The latest attempt in a folder, while it is written and afterwards."""

import time

from runvitals.analysis.outcome import FAILURES, outcome_of
from runvitals.analysis.report import Report, build_report
from runvitals.cluster.state import stale_after
from runvitals.core.units import duration, rank_ranges
from runvitals.recording.load import Recording, locate
from runvitals.recording.stream import Stream
from runvitals.views.summary import headline
from runvitals.views.top.figures import RecentHistory
from runvitals.views.top.model import NodeView, ScreenData
from runvitals.views.top.stream import ShownStream

_PAUSE_PER_COST = 200  # after running the rules, wait this many times as long as they took
_STATUSES = {"ok": "ended", "signal": "killed", "oom_kill": "OOM kill", "cut_off": "cut off"}


class RecordingSource:
    def __init__(self, folder: str, interval_seconds: float) -> None:
        self.interval_seconds = interval_seconds
        self._recording = Recording(*locate(folder), ShownStream)
        self._report: Report | None = None
        self._outcomes: dict[str, str] = {}
        self._report_due = 0.0

    def read(self) -> ScreenData:
        recording = self._recording
        recording.refresh()
        attempts, now = recording.attempts or [[]], time.time()
        report = self._fresh_report(attempts[-1], now)
        streams = [stream for stream in attempts[-1] if isinstance(stream, ShownStream)]
        streams.sort(key=lambda stream: (stream.header.rank or 0, stream.header.node))
        return ScreenData(
            recording.folder + f" (attempt {len(attempts)})" * (len(attempts) > 1),
            [self._node_view(stream, report, now) for stream in streams],
            is_a_list=len(streams) > 1,
            headline=headline(report),
            has_ended="running" not in self._outcomes.values(),
            has_failed=report.outcome.kind in FAILURES,
            findings=report.findings,
        )

    def _fresh_report(self, attempt: list[Stream], now: float) -> Report:
        outcomes = {stream.header.stream: outcome_of(stream, now).kind for stream in attempt}
        is_due = "running" in outcomes.values() and time.monotonic() >= self._report_due
        if self._report is None or outcomes != self._outcomes or is_due:
            started = time.thread_time()
            self._report, self._outcomes = build_report(attempt, now), outcomes
            self._report_due = time.monotonic() + (time.thread_time() - started) * _PAUSE_PER_COST
        elif self._report.outcome.kind == "running":  # keep the headline current meanwhile
            report = self._report
            leader = next(stream for stream in attempt if stream.header.node == report.node)
            if leader.rollup.step is not None:
                report.step = leader.rollup.step
            report.phase = leader.rollup.phase
            end = max(each.end_time for each in attempt)
            report.duration_seconds = end - (report.start_time or 0)
        return self._report

    def _node_view(self, stream: ShownStream, report: Report, now: float) -> NodeView:
        header, rollup = stream.header, stream.rollup
        kind, age = outcome_of(stream, now).kind, stream.seconds_since_sample(now)
        ranks = rank_ranges(list(stream.trainers))
        step = None if rollup.step is None else f"step {rollup.step}"
        view = NodeView(
            key=header.stream,
            name=header.node + f" rank {ranks}" * bool(ranks),
            status=_STATUSES.get(kind, kind),
            history=RecentHistory(header.interval_seconds, tuple(stream.points)),
            age_seconds=age,
            remark=", ".join(filter(None, [step, stream.rollup.phase])),
            processes=[],
            peak_bytes=rollup.peak.bytes if rollup.peak else None,
        )
        if not stream.samples:
            return view
        # By its last sample a job has freed most of its memory, so show a fuller one.
        sample = stream.samples[-1 if view.is_current else 0]
        age += max(0, rollup.t - sample.t)
        if not view.is_current:
            view = view._replace(when=f"{duration(sample.t)} in, the fullest of its last minute")
        elif age > stale_after(header.interval_seconds) + self.interval_seconds:
            view = view._replace(status="stale")
        blamed = {pid for each in report.findings if each.node == header.node for pid in each.pids}
        return view._replace(
            snapshot=sample.snapshot,
            figures=sample.figures,
            age_seconds=age,
            processes=stream.processes(sample, blamed),
            pss_age_seconds=None if sample.pss_t is None else sample.t - sample.pss_t,
        )
