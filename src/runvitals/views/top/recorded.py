"""The latest attempt in a folder, while it is written and afterwards."""

import time
from collections import deque
from typing import NamedTuple

from runvitals.analysis.outcome import FAILURES, outcome_of
from runvitals.analysis.pace import seconds_left
from runvitals.analysis.report import Report, build_report
from runvitals.cluster.state import new_snapshot, stale_after
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.core.units import duration, rank_ranges
from runvitals.recording.format import Header
from runvitals.recording.frames import Frame
from runvitals.recording.load import Recording
from runvitals.recording.runs import Run
from runvitals.recording.stream import Stream
from runvitals.views.summary import headline
from runvitals.views.top.figures import RecentHistory, node_figures, process_figures
from runvitals.views.top.model import NodeView, ProcessRow, ScreenData

_PAUSE_PER_COST = 200  # after running the rules, wait this many times as long as they took
_LAST_SECONDS = 60
_AS_FULL = 0.99  # a later sample that is at least this full replaces an earlier one
_STATUSES = {"ok": "ended", "signal": "killed", "oom_kill": "OOM kill", "cut_off": "cut off"}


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


class ShownSample(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: Metrics
    processes: dict[int, Metrics]  # the figures of those that were there
    pss_t: float | None


class ShownStream(Stream):
    """Also keeps its latest figures, which a roll-up has no need of."""

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        # The first had the most memory in the job's last minute, and the last is the latest.
        self._samples: deque[ShownSample] = deque()
        self._history = RecentHistory(header.interval_seconds)
        self._figures: dict[int, Metrics] = {}  # of the living processes
        self._pss_t: float | None = None
        self._arrival: tuple[int, float] | None = None  # the count of samples, and when it rose

    def view(self, report: Report, now: float, interval_seconds: float) -> NodeView:
        header, rollup = self.header, self.rollup
        kind, age = outcome_of(self, now).kind, self._seconds_since_sample(now)
        ranks = rank_ranges(list(self.trainers))
        step = None if rollup.step is None else f"step {rollup.step}"
        view = NodeView(
            key=header.stream,
            name=header.node + f" rank {ranks}" * bool(ranks),
            status=_STATUSES.get(kind, kind),
            history=self._history,
            age_seconds=age,
            remark=", ".join(filter(None, [step, rollup.phase])),
            processes=[],
            peak_bytes=rollup.peak.bytes if rollup.peak else None,
        )
        if not self._samples:
            return view
        # By its last sample a job has freed most of its memory, so show a fuller one.
        sample = self._samples[-1 if view.is_current else 0]
        age += max(0, rollup.t - sample.t)
        if not view.is_current:
            view = view._replace(
                when=f"the most memory in its last minute, {duration(sample.t)} in"
            )
        elif age > stale_after(header.interval_seconds) + interval_seconds:
            view = view._replace(status="stale")
        return view._replace(
            snapshot=sample.snapshot,
            figures=sample.figures,
            age_seconds=age,
            processes=self._rows(sample, report),
            pss_age_seconds=None if sample.pss_t is None else sample.t - sample.pss_t,
        )

    def _seconds_since_sample(self, now: float) -> float:
        """The writer's clock may differ from ours, so it is trusted only for the first reading."""
        if self._arrival is None or self._arrival[0] != self.rollup.samples:
            age = 0 if self._arrival else max(0, now - (self.rollup.time or self.header.time))
            self._arrival = self.rollup.samples, time.monotonic() - age
        return time.monotonic() - self._arrival[1]

    def _rows(self, sample: ShownSample, report: Report) -> list[ProcessRow]:
        """Those that were alive at the sample, and those that a finding names."""
        findings = [each for each in report.findings if each.node == self.header.node]
        blamed = {pid: each.severity for each in reversed(findings) for pid in each.pids}
        rows = []
        for key, life in self.rollup.lives.items():
            p, has_ended = life.process, key not in sample.processes
            if not has_ended or p.pid in blamed:
                labels = p.pid, p.parent_pid, p.name, p.role, p.rank, p.command
                figures = sample.processes.get(key) or life.last
                rows.append(ProcessRow(*labels, figures, has_ended, blamed.get(p.pid, "")))
        return rows

    def add(self, frame: Frame) -> None:
        super().add(frame)
        self._figures = figures = {k: self._figures.get(k, {}) for k in frame.context.processes}
        for t, process, reading in frame.processes():
            if process.id in figures and "rss_bytes" in reading:
                figures[process.id] = process_figures(figures[process.id], t, reading.get)
                self._pss_t = figures[process.id].get("pss_t", self._pss_t)
        is_measured = "job.memory.used_bytes" in frame.metrics
        if frame.time is not None and (is_measured or not self._samples):
            self._add_sample(frame)

    def _add_sample(self, frame: Frame) -> None:
        if frame.metrics.get("job.memory.estimated") == 0:
            self._pss_t = frame.t
        snapshot, samples = _snapshot(self.header.node, frame), self._samples
        figures = node_figures(snapshot, of_a_job=True)
        self._history = self._history.extended(frame.t, figures)
        while samples and samples[-1].figures.get("job", 0) * _AS_FULL <= figures.get("job", 0):
            samples.pop()
        while samples and samples[0].t < frame.t - _LAST_SECONDS:
            samples.popleft()
        samples.append(ShownSample(frame.t, snapshot, figures, self._figures, self._pss_t))


def _snapshot(node: str, frame: Frame) -> Snapshot:
    read = {device.id: figures for device, figures in frame.devices}
    devices = [
        Device(
            id=device.uuid,
            kind=device.type,
            index=device.index,
            name=device.name,
            unified=device.unified,
            used_by_job=device.used_by_job,
            metrics=read.get(key, {}),
            missing=device.missing,
        )
        for key, device in frame.context.devices.items()
    ]
    snapshot = new_snapshot(node, "", frame.metrics | frame.rates, devices)
    if known := frame.context.sources:
        snapshot.sources = {key: Origin(name, 0.0, []) for key, name in known.sources.items()}
        snapshot.missing = known.missing
    return snapshot
