"""Sends a loop's figures to dashboards, at a pace that they can take."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Any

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
        is_many = isinstance(export, Iterable) and not (isinstance(export, str) or callable(export))
        listed: Any = export if is_many else [export]
        for each in listed:
            if isinstance(each, str):
                self._targets += parse_targets(each)
            elif callable(each):
                self._sinks.append(_outbox_of(each))
            else:
                raise InputError(f"export takes names such as 'wandb', or functions, not {each!r}")
        self._targets = list(dict.fromkeys(self._targets))
        self._open_dashboards()  # it imports, which a thread must not do while the job forks
        self._pending: DataPoint | None = None  # the steps since the last export, as if one
        self._pending_seconds, self._sent_at = 0.0, -float("inf")

    def add(self, step: int, stats: dict[str, float], seconds: float) -> None:
        self._pending_seconds += seconds
        share = seconds / self._pending_seconds if self._pending_seconds else 1
        figures = _merged(self._pending.figures if self._pending else {}, stats, share)
        self._pending = DataPoint(time.time(), step, figures)
        if time.monotonic() - self._sent_at >= self._interval:
            self._send()

    def close(self) -> None:
        self._send(is_last=True)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for outbox in [*self._sinks, *(outbox for _, _, outbox in self._dashboards)]:
            outbox.close(deadline - time.monotonic())

    def _open_dashboards(self) -> None:
        self._place, self._pid = own_place(), os.getpid()
        self._dashboards: list[tuple[Target, LoopSink, Outbox]] = []
        for target in self._targets:
            sink = target.loop_sink(self._place[0])
            self._dashboards.append((target, sink, Outbox(target.title, sink.write, sink.batch)))
        self._has_sent = False

    def _send(self, *, is_last: bool = False) -> None:
        reading, self._pending = self._pending, None
        self._pending_seconds, self._sent_at = 0.0, time.monotonic()
        if reading is None:
            return
        for outbox in self._sinks:
            outbox.put(reading)
        if not self._has_sent or self._pid != os.getpid():  # the rank may have been set since
            self._open_dashboards()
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


def _merged(before: dict[str, float], stats: dict[str, float], share: float) -> dict[str, float]:
    """Earlier steps' figures with those of one more, which took `share` of all their time."""
    figures = dict(stats)
    for key in figures.keys() & before.keys():
        if key.startswith("peak_"):
            figures[key] = max(figures[key], before[key])
        elif key == "data_wait_seconds":
            figures[key] += before[key]
        elif key in _RATES:
            figures[key] = before[key] + (figures[key] - before[key]) * share
    return figures


def _outbox_of(sink: Sink) -> Outbox:
    def write(readings: list[DataPoint]) -> None:
        sink(readings[0].step, dict(readings[0].figures))

    return Outbox(getattr(sink, "__name__", type(sink).__name__), write)
