"""A stream that also keeps its latest figures, which a roll-up has no need of."""

from collections import deque
from typing import NamedTuple

from runvitals.cluster.state import new_snapshot
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.recording import format
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream
from runvitals.views.top.account import FIGURES, Account
from runvitals.views.top.history import LENGTH, HistoryPoint, RecentHistory, history_point
from runvitals.views.top.model import ProcessRow

_USED = "job.memory.used_bytes"
_LAST_SECONDS = 60
_AS_FULL = 0.99


class ShownSample(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: dict[int, Metrics]  # of the processes that were there
    pss_t: float | None


class ShownStream(Stream):
    def __init__(self, header: format.Header) -> None:
        super().__init__(header)
        # The first is the fullest of the job's last minute, and the last is the latest.
        self.moments: deque[ShownSample] = deque()
        self._points: deque[HistoryPoint] = deque(maxlen=LENGTH)
        self._accounts: dict[int, Account] = {}  # of the living
        self._pss_t: float | None = None

    @property
    def history(self) -> RecentHistory:
        return RecentHistory(self.header.interval_seconds, tuple(self._points))

    def processes(self, moment: ShownSample, blamed: set[int]) -> list[ProcessRow]:
        """Those that were there, and those that a finding names."""
        processes = []
        for key, life in self.rollup.lives.items():
            process, was_there = life.process, key in moment.figures
            if was_there or process.pid in blamed:
                labels = process.name, process.role, process.rank, process.command
                figures = moment.figures.get(key) or life.last
                processes.append(
                    ProcessRow(process.pid, process.parent_pid, *labels, figures, not was_there)
                )
        return processes

    def add(self, frame: Frame) -> None:
        super().add(frame)
        self._accounts = {k: self._accounts.get(k) or Account() for k in frame.context.processes}
        for t, process, figures in frame.processes():
            account = self._accounts.get(process.id)
            shown = {name: figures[name] for name in FIGURES if name in figures}
            if account and "rss_bytes" in shown and account.update(t, shown):
                self._pss_t = t
        if frame.time is not None and (_USED in frame.metrics or not self.moments):
            self._add_moment(frame)

    def _add_moment(self, frame: Frame) -> None:
        if frame.metrics.get("job.memory.estimated") == 0:
            self._pss_t = frame.t
        snapshot, moments = self._snapshot(frame), self.moments
        self._points.append(history_point(frame.t, snapshot, of_a_job=True))
        used = frame.metrics.get(_USED, 0)
        while moments and moments[-1].snapshot.metrics.get(_USED, 0) * _AS_FULL <= used:
            moments.pop()
        while moments and moments[0].t < frame.t - _LAST_SECONDS:
            moments.popleft()
        figures = {key: account.figures for key, account in self._accounts.items()}
        moments.append(ShownSample(frame.t, snapshot, figures, self._pss_t))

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
