"""A stream that also keeps its latest figures, which a roll-up has no need of."""

from collections import deque
from typing import NamedTuple

from runvitals.cluster.state import new_snapshot
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.recording import format
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream
from runvitals.views.top.history import LENGTH, HistoryPoint, RecentHistory, history_point
from runvitals.views.top.model import ProcessRow
from runvitals.views.top.process_figures import process_figures

_USED = "job.memory.used_bytes"
_LAST_SECONDS = 60
_AS_FULL = 0.99  # a later sample that is at least this full replaces an earlier one


class ShownSample(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: dict[int, Metrics]  # of the processes that were there
    pss_t: float | None


class ShownStream(Stream):
    def __init__(self, header: format.Header) -> None:
        super().__init__(header)
        # The first is the fullest of the job's last minute, and the last is the latest.
        self.samples: deque[ShownSample] = deque()
        self._points: deque[HistoryPoint] = deque(maxlen=LENGTH)
        self._figures: dict[int, Metrics] = {}  # of the living processes
        self._pss_t: float | None = None

    @property
    def history(self) -> RecentHistory:
        return RecentHistory(self.header.interval_seconds, tuple(self._points))

    def processes(self, sample: ShownSample, blamed: set[int]) -> list[ProcessRow]:
        """Those that were alive at the sample, and those that a finding names."""
        rows = []
        for key, life in self.rollup.lives.items():
            p, has_ended = life.process, key not in sample.figures
            if not has_ended or p.pid in blamed:
                labels = p.pid, p.parent_pid, p.name, p.role, p.rank, p.command
                rows.append(ProcessRow(*labels, sample.figures.get(key) or life.last, has_ended))
        return rows

    def add(self, frame: Frame) -> None:
        super().add(frame)
        self._figures = figures = {k: self._figures.get(k, {}) for k in frame.context.processes}
        for t, process, reading in frame.processes():
            if process.id in figures and "rss_bytes" in reading:
                figures[process.id] = process_figures(figures[process.id], t, reading.get)
                self._pss_t = figures[process.id].get("pss_t", self._pss_t)
        if frame.time is not None and (_USED in frame.metrics or not self.samples):
            self._add_sample(frame)

    def _add_sample(self, frame: Frame) -> None:
        if frame.metrics.get("job.memory.estimated") == 0:
            self._pss_t = frame.t
        snapshot, samples = self._snapshot(frame), self.samples
        self._points.append(history_point(frame.t, snapshot, of_a_job=True))
        used = frame.metrics.get(_USED, 0)
        while samples and samples[-1].snapshot.metrics.get(_USED, 0) * _AS_FULL <= used:
            samples.pop()
        while samples and samples[0].t < frame.t - _LAST_SECONDS:
            samples.popleft()
        samples.append(ShownSample(frame.t, snapshot, self._figures, self._pss_t))

    def _snapshot(self, frame: Frame) -> Snapshot:
        context, read = frame.context, {device.id: figures for device, figures in frame.devices}
        devices = [_device(device, read.get(key, {})) for key, device in context.devices.items()]
        snapshot = new_snapshot(self.header.node, "", frame.metrics | frame.rates, devices)
        if known := context.sources:
            snapshot.sources = {key: Origin(name, 0.0, []) for key, name in known.sources.items()}
            snapshot.missing = known.missing
        return snapshot


def _device(device: format.DeviceRecord, metrics: Metrics) -> Device:
    return Device(
        id=device.uuid,
        kind=device.type,
        index=device.index,
        name=device.name,
        unified=device.unified,
        used_by_job=device.used_by_job,
        metrics=metrics,
        missing=device.missing,
    )
