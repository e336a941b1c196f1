"""A recording's series as rows. What is unknown has no key."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.core.catalogue import METRICS, PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.core.snapshot import Metrics
from runvitals.recording.events import Phase, Step
from runvitals.recording.format import Header
from runvitals.recording.frames import Frame

Row = dict[str, Any]

_COMMON = ["time", "elapsed_seconds", "attempt", "node"]
_PROCESS_LABELS = ["pid", "started_seconds", "name", "role", "rank"]
_DEVICE_LABELS = ["id", "kind", "index", "name", "rank", "step"]
_LABELS = {*_COMMON, *_PROCESS_LABELS, *_DEVICE_LABELS, "phase"}


class Replay(NamedTuple):
    """A stream's frames from its start, to be gone through once."""

    attempt: int
    header: Header
    frames: Iterator[Frame]


class SeriesTable(NamedTuple):
    read: Callable[[Header, Frame], Iterator[Row]]
    labels: list[str]
    figures: list[str]

    def rows(self, replays: Iterable[Replay]) -> Iterator[Row]:
        for attempt, header, frames in replays:
            for frame in frames:
                for row in self.read(header, frame):
                    time = header.time + row["elapsed_seconds"]
                    yield {"time": time, "attempt": attempt, "node": header.node} | row


def _samples(header: Header, frame: Frame) -> Iterator[Row]:
    if frame.time is not None:
        labels = {"rank": header.rank, "step": frame.context.step, "phase": frame.context.phase}
        figures = _figures(frame.metrics | frame.rates)
        yield {"time": frame.time, "elapsed_seconds": frame.t, **labels, **figures}


def _processes(_: Header, frame: Frame) -> Iterator[Row]:
    for t, process, figures in frame.processes():
        labels = {name: getattr(process, name) for name in _PROCESS_LABELS}
        yield {"elapsed_seconds": t, **labels, **_figures(figures)}


def _devices(header: Header, frame: Frame) -> Iterator[Row]:
    for each, figures in frame.devices:
        values = each.uuid, each.type, each.index, each.name, header.rank, frame.context.step
        labels = dict(zip(_DEVICE_LABELS, values, strict=True))
        yield {"elapsed_seconds": frame.t, **labels, **_figures(figures)}


def _marks(_: Header, frame: Frame) -> Iterator[Row]:
    for event in frame.events:
        if isinstance(event, Step):
            yield {"elapsed_seconds": event.t, "pid": event.pid, "step": event.step}
        elif isinstance(event, Phase):
            yield {"elapsed_seconds": event.t, "pid": event.pid, "phase": event.name}


def _figures(metrics: Metrics) -> Metrics:
    """In a damaged file, a figure may have the name of a label."""
    return {name: value for name, value in metrics.items() if name not in _LABELS}


TABLES = {
    "samples": SeriesTable(_samples, [*_COMMON, "rank", "step", "phase"], list(METRICS)),
    "processes": SeriesTable(_processes, [*_COMMON, *_PROCESS_LABELS], list(PROCESS_METRICS)),
    "devices": SeriesTable(_devices, [*_COMMON, *_DEVICE_LABELS], list(DEVICE_METRICS)),
    "marks": SeriesTable(_marks, [*_COMMON, "pid", "step", "phase"], []),
}
