"""The latest attempt in a folder, while it is written and afterwards."""

import time

from runvitals.analysis.outcome import FAILURES, outcome_of
from runvitals.analysis.pace import seconds_left
from runvitals.analysis.report import Report, build_report
from runvitals.recording.load import Recording
from runvitals.recording.runs import Run
from runvitals.recording.stream import Stream
from runvitals.views.summary import headline
from runvitals.views.top.model import ScreenData
from runvitals.views.top.shown_stream import ShownStream

_PAUSE_PER_COST = 200  # after running the rules, wait this many times as long as they took


class RecordingSource:
    def __init__(self, folder: str, interval_seconds: float, run: int | None = None) -> None:
        """It reads nothing yet. `run` chooses one of several in the folder."""
        self.interval_seconds = interval_seconds
        self._recording = Recording(folder, [], run, ShownStream)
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
            recording.folder + _which(recording.runs, attempts[-1]),
            [stream.view(report, now, self.interval_seconds) for stream in streams],
            is_a_list=len(streams) > 1,
            headline=headline(report),
            state="LIVE" if "running" in self._outcomes.values() else "ENDED",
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
            report.seconds_left = seconds_left((each.rollup for each in attempt), now)
            report.duration_seconds = end - (report.start_time or 0)
        return self._report


def _which(attempts: list[list[Run]], shown: Run) -> str:
    for attempt, runs in enumerate(attempts, 1):
        if shown in runs:
            which = [f"attempt {attempt}"] * (len(attempts) > 1)
            which += [f"run {runs.index(shown) + 1} of {len(runs)}"] * (len(runs) > 1)
            return f" ({', '.join(which)})" * bool(which)
    return ""
