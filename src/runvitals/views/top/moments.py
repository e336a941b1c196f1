"""A stream that also keeps its latest figures, which a roll-up has no need of."""

from collections import deque
from typing import NamedTuple

from runvitals.cluster.state import new_snapshot
from runvitals.core.rates import Rates
from runvitals.core.snapshot import Device, Metrics, Origin, Snapshot
from runvitals.recording import format
from runvitals.recording.rollup import Rollup
from runvitals.recording.stream import Stream
from runvitals.views.top.account import FIGURES, Account
from runvitals.views.top.scene import ProcessRow, Trail, TrailPoint
from runvitals.views.top.trail import LENGTH, point

_USED = "job.memory.used_bytes"
_LAST_SECONDS = 60
_AS_FULL = 0.99


class Moment(NamedTuple):
    t: float
    snapshot: Snapshot
    figures: dict[int, Metrics]  # of the processes that were there
    pss_t: float | None


class ShownStream(Stream):
    def __init__(self, header: format.Header) -> None:
        super().__init__(header)
        # From the fullest of the job's last minute to the latest that saw it, ever less full.
        self.moments: deque[Moment] = deque()
        self._points: deque[TrailPoint] = deque(maxlen=LENGTH)
        self._latest_rates = Rates(header.interval_seconds)
        self._accounts: dict[int, Account] = {}  # of the living
        self._pss_t: float | None = None
        self._device_figures: dict[int, Metrics] = {}
        self._missing: dict[str, str] = {}

    @property
    def trail(self) -> Trail:
        return Trail(self.header.interval_seconds, tuple(self._points))

    def members(self, moment: Moment, blamed: set[int]) -> list[ProcessRow]:
        """Those that were there, and those that a finding names."""
        members = []
        for key, life in self.rollup.lives.items():
            process, was_there = life.process, key in moment.figures
            if was_there or process.pid in blamed:
                labels = process.name, process.role, process.rank, process.command
                figures = moment.figures.get(key) or life.last
                members.append(
                    ProcessRow(process.pid, process.parent_pid, *labels, figures, not was_there)
                )
        return members

    def add(self, record: format.Record) -> None:
        super().add(record)
        match record:
            case format.SampleRecord():
                self._note_sample(record)
            case format.Rows():
                self._note_rows(record)
            case format.DeviceRows():
                self._device_figures = dict(format.each_row(record))
            case format.Provenance():
                self._missing = record.missing
            case format.ProcessRecord():
                self._accounts.setdefault(record.id, Account())
            case format.Exit():
                self._accounts.pop(record.id, None)
            case Rollup():
                living = (key for key, life in record.lives.items() if not life.exited)
                self._accounts = {key: self._accounts.get(key) or Account() for key in living}

    def _note_rows(self, rows: format.Rows) -> None:
        columns = {name: rows.columns[name] for name in FIGURES if name in rows.columns}
        for key, figures in format.each_row(format.Rows(rows.t, rows.ids, columns)):
            account = self._accounts.get(key)
            if account and "rss_bytes" in figures and account.update(rows.t, figures):
                self._pss_t = rows.t

    def _note_sample(self, sample: format.SampleRecord) -> None:
        metrics = format.named(self.rollup.columns, sample)
        metrics |= self._latest_rates.update(sample.t, metrics)
        readings, self._device_figures = self._device_figures, {}
        if self.moments and _USED not in metrics:  # the job is gone
            return
        if metrics.get("job.memory.estimated") == 0:
            self._pss_t = sample.t
        snapshot, moments = self._snapshot(metrics, readings), self.moments
        self._points.append(point(sample.t, snapshot, of_a_job=True))
        used = metrics.get(_USED, 0)
        while moments and moments[-1].snapshot.metrics.get(_USED, 0) * _AS_FULL <= used:
            moments.pop()
        while moments and moments[0].t < sample.t - _LAST_SECONDS:
            moments.popleft()
        figures = {key: account.figures for key, account in self._accounts.items()}
        moments.append(Moment(sample.t, snapshot, figures, self._pss_t))

    def _snapshot(self, metrics: Metrics, readings: dict[int, Metrics]) -> Snapshot:
        rollup = self.rollup
        devices = [_device(life.device, readings.get(k, {})) for k, life in rollup.devices.items()]
        snapshot = new_snapshot(self.header.node, "", metrics, devices)
        snapshot.sources = {topic: Origin(name, 0.0, []) for topic, name in rollup.sources.items()}
        snapshot.missing = self._missing or {"devices": rollup.why_no_devices or ""}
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
