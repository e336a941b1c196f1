"""A stream that also keeps its latest figures, which a roll-up has no need of."""

import time
from collections import deque
from typing import NamedTuple

from runvitals.cluster.state import new_snapshot
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.recording import format
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream
from runvitals.views.top.figures import HISTORY_LENGTH, Point, node_figures, process_figures
from runvitals.views.top.model import ProcessRow

_LAST_SECONDS = 60
_AS_FULL = 0.99  # a later sample that is at least this full replaces an earlier one


class ShownSample(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: Metrics
    processes: dict[int, Metrics]  # the figures of those that were there
    pss_t: float | None


class ShownStream(Stream):
    def __init__(self, header: format.Header) -> None:
        super().__init__(header)
        # The first is the fullest of the job's last minute, and the last is the latest.
        self.samples: deque[ShownSample] = deque()
        self.points: deque[Point] = deque(maxlen=HISTORY_LENGTH)
        self._figures: dict[int, Metrics] = {}  # of the living processes
        self._pss_t: float | None = None
        self._arrival: tuple[int, float] | None = None  # the count of samples, and when it rose

    def seconds_since_sample(self, now: float) -> float:
        """The writer's clock may differ from ours, so it is trusted only for the first reading."""
        if self._arrival is None or self._arrival[0] != self.rollup.samples:
            age = 0 if self._arrival else max(0, now - (self.rollup.time or self.header.time))
            self._arrival = self.rollup.samples, time.monotonic() - age
        return time.monotonic() - self._arrival[1]

    def processes(self, sample: ShownSample, blamed: set[int]) -> list[ProcessRow]:
        """Those that were alive at the sample, and those that a finding names."""
        rows = []
        for key, life in self.rollup.lives.items():
            p, has_ended = life.process, key not in sample.processes
            if not has_ended or p.pid in blamed:
                labels = p.pid, p.parent_pid, p.name, p.role, p.rank, p.command
                rows.append(ProcessRow(*labels, sample.processes.get(key) or life.last, has_ended))
        return rows

    def add(self, frame: Frame) -> None:
        super().add(frame)
        self._figures = figures = {k: self._figures.get(k, {}) for k in frame.context.processes}
        for t, process, reading in frame.processes():
            if process.id in figures and "rss_bytes" in reading:
                figures[process.id] = process_figures(figures[process.id], t, reading.get)
                self._pss_t = figures[process.id].get("pss_t", self._pss_t)
        if frame.time is not None and (
            "job.memory.used_bytes" in frame.metrics or not self.samples
        ):
            self._add_sample(frame)

    def _add_sample(self, frame: Frame) -> None:
        if frame.metrics.get("job.memory.estimated") == 0:
            self._pss_t = frame.t
        snapshot, samples = _snapshot(self.header.node, frame), self.samples
        figures = node_figures(snapshot, of_a_job=True)
        self.points.append((frame.t, figures))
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
