"""One recorder's stream as `top` shows it: a node, with the figures of one of its samples."""

import time
from collections import deque
from typing import NamedTuple

from runvitals.analysis.outcome import outcome_of
from runvitals.analysis.report import Report
from runvitals.cluster.state import new_snapshot, stale_after
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.core.units import duration, rank_ranges
from runvitals.recording.format import Header
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream
from runvitals.views.top.figures import node_figures, process_figures
from runvitals.views.top.history import RecentHistory
from runvitals.views.top.model import NodeView, ProcessRow

_LAST_SECONDS = 60
_AS_FULL = 0.99  # a later sample that is at least this full replaces an earlier one
_STATUSES = {"ok": "ended", "signal": "killed", "oom_kill": "OOM kill", "cut_off": "cut off"}


class ShownSample(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: Metrics
    processes: dict[int, Metrics]  # the figures of those that were there
    pss_t: float | None


class ShownStream(Stream):
    """A stream that also keeps its latest samples, which a roll-up does not."""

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
