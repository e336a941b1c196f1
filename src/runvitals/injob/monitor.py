"""`monitor()`: runvitals in a plain training loop."""

import atexit
import operator
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, SupportsIndex, TypeVar

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_on_error
from runvitals.injob.deadline import DeadlineSave, checked_margin
from runvitals.injob.exporter import Export, Exporter
from runvitals.injob.guard import guarded
from runvitals.injob.loader import TimedLoader, WaitClock
from runvitals.injob.loop_stats import LoopStats
from runvitals.injob.low_memory import LowMemorySave
from runvitals.injob.marks import mark, phase, whole_step
from runvitals.injob.ranks import is_first_rank, on_any_rank

T = TypeVar("T")
Saves = list[tuple[LowMemorySave | DeadlineSave, Callable[[], object]]]  # when, and how


def monitor(
    device: object = None,
    *,
    export: Export = None,
    interval: float = 1.0,
    save_on_low_memory: Callable[[], object] | None = None,
    group: Any = None,
    reset_peaks: bool = False,
    save_before_deadline: Callable[[], object] | None = None,
    deadline_margin: float | None = None,
    total_steps: SupportsIndex | None = None,
) -> "Monitor":
    """Follow a training loop: wrap its loader in `.loader()`, and call `.step()` after each step.

    `export` names dashboards, such as `"wandb"`, or gives functions of a step and its stats. They
    get a reading every `interval` seconds. `save_on_low_memory` is called once, on every rank of
    `group` at the same step, when any has little memory left; until then each step has one
    all-reduce. `save_before_deadline` is called likewise, at least `deadline_margin` seconds before
    Slurm's time limit. With `total_steps`, a recording warns early if that limit is too short.
    """
    if not isinstance(interval, int | float) or not interval >= 0:
        raise InputError(f"the interval is a number of seconds, not {interval!r}")
    asked = {"save_on_low_memory": save_on_low_memory, "save_before_deadline": save_before_deadline}
    for name, save in asked.items():
        if save is not None and not callable(save):
            raise InputError(f"{name} is a function to call, not {save!r}")
    if not isinstance(total_steps, SupportsIndex | None):
        raise InputError(f"total_steps is a whole number, not {total_steps!r}")
    total = None if total_steps is None else operator.index(total_steps)
    margin = checked_margin(deadline_margin)
    exporter = None if export is None else Exporter(export, interval)
    loop_stats = LoopStats(device, reset_peaks=reset_peaks)
    saves: Saves = [(LowMemorySave(), save_on_low_memory)] if save_on_low_memory else []
    if save_before_deadline:
        saves.append((DeadlineSave(margin, partial(is_first_rank, group)), save_before_deadline))
    return Monitor(loop_stats, exporter, saves, group, total)


class Monitor:
    def __init__(
        self,
        loop_stats: LoopStats,
        exporter: Exporter | None,
        saves: Saves,
        group: Any,
        total_steps: int | None,
    ) -> None:
        self._loop_stats, self._exporter, self._saves = loop_stats, exporter, saves
        self._total_steps = total_steps
        self._on_any_rank = partial(on_any_rank, group=group)
        self._waits = WaitClock()
        self._step, self._stepped_at = 0, time.perf_counter()
        self._pid = os.getpid()
        if self._exporter:
            atexit.register(self.close)

    def loader(self, loader: Iterable[T]) -> TimedLoader[T]:
        """The same batches. The time that each keeps the loop waiting is measured."""
        self._waits.is_in_use = True
        return TimedLoader(loader, self._waits)

    def step(self, number: SupportsIndex | None = None) -> dict[str, float]:
        """End a step, by default the next from 1, and give the figures since the last."""
        given = None if number is None else whole_step(number, operator.index)
        self._pid, self._step = os.getpid(), self._step + 1 if given is None else given
        mark(self._step, total_steps=self._total_steps)
        stats = self._loop_stats.read()
        before, self._stepped_at = self._stepped_at, time.perf_counter()
        seconds = self._stepped_at - before
        if self._waits.is_in_use and seconds > 0:
            stats["data_wait_seconds"] = waited = self._waits.take()
            stats["data_wait_ratio"] = min(1.0, waited / seconds)
        if self._exporter:
            with warn_on_error("an export failed"):
                self._exporter.add(self._step, stats, seconds)
        for saver, save in self._saves:
            if saver.is_due(self._on_any_rank):
                with phase("checkpoint"):
                    save()
        return stats

    @guarded
    def close(self) -> None:
        """Export what is left, waiting up to 5 s. It is called at exit too."""
        atexit.unregister(self.close)
        self._saves = []
        exporter, self._exporter = self._exporter, None
        if exporter and self._pid == os.getpid():
            exporter.close()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
