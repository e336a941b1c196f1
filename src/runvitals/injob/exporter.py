"""Sends a loop's figures to dashboards, at a pace that they can take."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.export.names import dotted, is_of_the_node
from runvitals.export.outbox import Outbox, close_all
from runvitals.export.sinks import DataPoint, Sink
from runvitals.export.targets import Target, parse_targets
from runvitals.injob.ranks import rank_and_is_first_on_node

Function = Callable[[int, dict[str, float]], object]
Export = str | Function | Iterable[str | Function] | None

_RATES = ("cpu_percent", "data_wait_ratio")


class Exporter:
    def __init__(self, export: Export, interval_seconds: float) -> None:
        is_many = isinstance(export, Iterable) and not (isinstance(export, str) or callable(export))
        listed: list[Any] = list(export) if is_many else [export]  # type: ignore[arg-type]
        if wrong := [each for each in listed if not (isinstance(each, str) or callable(each))]:
            raise InputError(f"export takes names such as 'wandb', or functions, not {wrong[0]!r}")
        self._functions = list(filter(callable, listed))
        self._targets = parse_targets(*(each for each in listed if isinstance(each, str)))
        self._open()  # it imports, which a thread must not do while the job forks
        self._sender_pid: int | None = None
        self._pending: DataPoint | None = None  # the steps since the last export, merged into one
        self._interval, self._pending_seconds, self._sent_at = interval_seconds, 0.0, -float("inf")

    def add(self, step: int, stats: dict[str, float], seconds: float) -> None:
        self._pending_seconds += seconds
        share = seconds / self._pending_seconds if self._pending_seconds else 1
        figures = _merged(self._pending.figures if self._pending else {}, stats, share)
        self._pending = DataPoint(time.time(), step, figures)
        if time.monotonic() - self._sent_at >= self._interval:
            self._send()

    def close(self) -> None:
        self._send(is_last=True)
        close_all([*self._to_functions, *(outbox for _, _, outbox in self._dashboards)])

    def _open(self) -> None:
        self._rank, self._is_first_on_node = rank_and_is_first_on_node()
        self._to_functions = [_outbox_of(function) for function in self._functions]
        self._dashboards: list[tuple[Target, Sink, Outbox]] = []
        for target in self._targets:
            sink = target.sink_class("LoopSink")(target.location, self._rank)
            self._dashboards.append((target, sink, Outbox(target.title, sink.write, sink.batch)))

    def _send(self, *, is_last: bool = False) -> None:
        reading, self._pending = self._pending, None
        self._pending_seconds, self._sent_at = 0.0, time.monotonic()
        if reading is None:
            return
        if self._sender_pid != os.getpid():  # the rank may be known by now, or this is a fork
            self._open()
            self._sender_pid = os.getpid()
        for outbox in self._to_functions:
            outbox.put(reading)
        figures = {
            dotted(key): value
            for key, value in reading.figures.items()
            if self._is_first_on_node or not is_of_the_node(key)
        }
        for target, sink, outbox in self._dashboards:
            if (run := sink.active_run()) is not None:
                outbox.put(reading._replace(figures=figures, run=run))
            elif self._rank == 0 and not is_last:  # other ranks seldom have a run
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


def _outbox_of(function: Function) -> Outbox:
    name = getattr(function, "__name__", type(function).__name__)
    return Outbox(name, lambda points: function(points[0].step, dict(points[0].figures)))
