"""Sends a loop's figures to dashboards, at a pace that they can take."""

import os
import time
from collections.abc import Callable, Iterable

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.export.names import dotted, is_of_the_node
from runvitals.export.outbox import DataPoint, Outbox
from runvitals.export.sinks import LoopSink
from runvitals.export.targets import Target, parse_targets
from runvitals.injob.ranks import own_place

Sink = Callable[[int, dict[str, float]], object]
Export = str | Sink | Iterable[str | Sink] | None

_CLOSING_SECONDS = 5
_RATES = ("cpu_percent", "data_wait_ratio")


class Exporter:
    def __init__(self, export: Export, interval_seconds: float) -> None:
        self._interval = interval_seconds
        self._targets: list[Target] = []
        self._sinks: list[Outbox] = []
        for each in _listed(export):
            if isinstance(each, str):
                self._targets += parse_targets(each)
            else:
                self._sinks.append(_outbox_of(each))
        self._targets = list(dict.fromkeys(self._targets))
        self._open_for(own_place())  # imports are done here: a fork could inherit their locks held
        self._pooled, self._sent_at = _Pool(), -float("inf")

    def __bool__(self) -> bool:
        return bool(self._targets or self._sinks)

    def add(self, step: int, stats: dict[str, float], seconds: float) -> None:
        self._pooled.add(step, stats, seconds)
        if time.monotonic() - self._sent_at >= self._interval:
            self._send()

    def close(self) -> None:
        self._send(is_last=True)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for outbox in [*self._sinks, *(outbox for _, _, outbox in self._dashboards)]:
            outbox.close(deadline - time.monotonic())

    def _open_for(self, place: tuple[int, bool]) -> None:
        self._place, self._pid = place, os.getpid()
        self._dashboards: list[tuple[Target, LoopSink, Outbox]] = []
        for target in self._targets:
            sink = target.loop_sink(place[0])
            self._dashboards.append((target, sink, Outbox(target.title, sink.write, sink.batch)))
        self._has_sent = False

    def _send(self, *, is_last: bool = False) -> None:
        reading, self._pooled, self._sent_at = self._pooled.reading(), _Pool(), time.monotonic()
        if reading is None:
            return
        for outbox in self._sinks:
            outbox.put(reading)
        if not self._has_sent or self._pid != os.getpid():  # a rank may be given after we are made
            self._open_for(own_place())
        self._has_sent = True
        rank, speaks_for_node = self._place
        figures = {
            dotted(key): value
            for key, value in reading.figures.items()
            if speaks_for_node or not is_of_the_node(key)
        }
        for target, sink, outbox in self._dashboards:
            if (run := sink.active_run()) is not None:
                outbox.put(reading._replace(figures=figures, run=run))
            elif rank == 0 and not is_last:  # other ranks seldom have a run
                warn_once(target, f"nothing is exported to {target.title} while no run is active")


class _Pool:
    """The steps since the last export, as if they had been one."""

    def __init__(self) -> None:
        self._latest: DataPoint | None = None
        self._seconds = 0.0

    def add(self, step: int, stats: dict[str, float], seconds: float) -> None:
        figures, before = dict(stats), self._latest.figures if self._latest else {}
        self._seconds += seconds
        for key in figures.keys() & before.keys():
            if key.startswith("peak_"):
                figures[key] = max(figures[key], before[key])
            elif key == "data_wait_seconds":
                figures[key] += before[key]
            elif key in _RATES and self._seconds:
                figures[key] = before[key] + (figures[key] - before[key]) * seconds / self._seconds
        self._latest = DataPoint(time.time(), step, figures)

    def reading(self) -> DataPoint | None:
        return self._latest


def _listed(export: Export) -> list[str | Sink]:
    if export is None:
        return []
    is_many = isinstance(export, Iterable) and not isinstance(export, str) and not callable(export)
    listed: list[str | Sink] = [*export] if is_many else [export]  # type: ignore[misc, list-item]
    for each in listed:
        if not isinstance(each, str) and not callable(each):
            raise InputError(f"export takes names such as 'wandb', or functions, not {each!r}")
    return listed


def _outbox_of(sink: Sink) -> Outbox:
    def write(readings: list[DataPoint]) -> None:
        sink(readings[0].step, dict(readings[0].figures))

    return Outbox(getattr(sink, "__name__", type(sink).__name__), write)
