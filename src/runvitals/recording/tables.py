"""A recording's series as rows. What is unknown has no key."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.catalogue import DEVICE_METRICS, METRICS, PROCESS_METRICS
from runvitals.core.errors import InputError
from runvitals.core.snapshot import Metrics
from runvitals.recording import format
from runvitals.recording.events import Phase, Step
from runvitals.recording.replay import Replay

Row = dict[str, Any]

_COMMON = ["time", "elapsed_seconds", "attempt", "node"]
_PROCESS_LABELS = ["pid", "started_seconds", "name", "role", "rank"]
_DEVICE_LABELS = ["id", "kind", "index", "name", "rank", "step"]
_LABELS = {*_COMMON, *_PROCESS_LABELS, *_DEVICE_LABELS, "phase"}


class SeriesTable(NamedTuple):
    read: Callable[[Replay], Iterator[Row]]
    labels: list[str]
    figures: list[str]

    def rows(self, replays: Iterable[Replay]) -> Iterator[Row]:
        for replay in replays:
            header = replay.header
            for row in self.read(replay):
                time = header.time + row["elapsed_seconds"]
                yield {"time": time, "attempt": replay.attempt, "node": header.node} | row


def table_named(name: str) -> SeriesTable:
    if name not in _TABLES:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(_TABLES)}")
    return _TABLES[name]


def _samples(replay: Replay) -> Iterator[Row]:
    for record in replay:
        if isinstance(record, format.SampleRecord):
            yield {
                "time": record.time,
                "elapsed_seconds": record.t,
                "rank": replay.header.rank,
                "step": replay.so_far.rollup.step,
                "phase": replay.so_far.phase,
                **_figures(replay.metrics(record)),
            }


def _processes(replay: Replay) -> Iterator[Row]:
    for record in replay:
        if isinstance(record, format.Rows):
            for key, figures in format.each_row(record):
                if life := replay.so_far.rollup.lives.get(key):
                    labels = {name: getattr(life.process, name) for name in _PROCESS_LABELS}
                    yield {"elapsed_seconds": record.t, **labels, **_figures(figures)}


def _devices(replay: Replay) -> Iterator[Row]:
    for record in replay:
        if isinstance(record, format.DeviceRows):
            rollup, rank = replay.so_far.rollup, replay.header.rank
            for key, figures in format.each_row(record):
                if life := rollup.devices.get(key):
                    device = life.device
                    values = device.uuid, device.type, device.index, device.name, rank, rollup.step
                    labels = dict(zip(_DEVICE_LABELS, values, strict=True))
                    yield {"elapsed_seconds": record.t, **labels, **_figures(figures)}


def _marks(replay: Replay) -> Iterator[Row]:
    for record in replay:
        if isinstance(record, Step):
            yield {"elapsed_seconds": record.t, "pid": record.pid, "step": record.step}
        elif isinstance(record, Phase):
            yield {"elapsed_seconds": record.t, "pid": record.pid, "phase": record.name}


def _figures(metrics: Metrics) -> Metrics:
    """In a damaged file, a figure may have the name of a label."""
    return {name: value for name, value in metrics.items() if name not in _LABELS}


_TABLES = {
    "samples": SeriesTable(_samples, [*_COMMON, "rank", "step", "phase"], list(METRICS)),
    "processes": SeriesTable(_processes, [*_COMMON, *_PROCESS_LABELS], list(PROCESS_METRICS)),
    "devices": SeriesTable(_devices, [*_COMMON, *_DEVICE_LABELS], list(DEVICE_METRICS)),
    "marks": SeriesTable(_marks, [*_COMMON, "pid", "step", "phase"], []),
}
