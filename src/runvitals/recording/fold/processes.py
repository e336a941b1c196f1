"""Folds each process's figures, and forgets the small ones of those that have ended."""

from collections import deque
from typing import NamedTuple

from runvitals.core.snapshot import Metrics
from runvitals.recording.fold.marks import settle_error
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Life, Rollup
from runvitals.recording.series import add_point

_ENDED_KEPT, _ENDED_TRACES_KEPT, _FORGOTTEN_AT_ONCE = 500, 128, 100
_DETAIL = 4
_HIGHEST = (
    "peak_rss_bytes", "pss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes",
    "cpu_seconds", "threads", "open_files", "swap_bytes", "shared_bytes", "shmem_bytes",
    "minor_faults", "major_faults", "watched_seconds", "input_wait_seconds", "cpu_wait_seconds",
)  # fmt: skip
_LAST = (
    "rss_bytes", "private_bytes", "open_files", "open_files_limit", "vms_bytes", "vms_limit_bytes",
    "file_size_limit_bytes",
)  # fmt: skip
_TRACED = ("open_files", "lock_wait_seconds", "wakeups", "threads")


class MarkRise(NamedTuple):
    """Of a process's high-water mark."""

    bytes: float = 0
    pid: int | None = None
    to_bytes: float = 0


class ProcessFold:
    def __init__(self) -> None:
        self._traced_ended: deque[Life] = deque()
        self._forget_at = _ENDED_KEPT + _FORGOTTEN_AT_ONCE

    def add_figures(self, rollup: Rollup, frame: Frame) -> MarkRise:
        """Gives the largest rise of a high-water mark in this frame."""
        for process in frame.described:
            rollup.lives.setdefault(process.id, Life(process)).process = process
        largest = MarkRise()
        for t, process, figures in frame.processes():
            if (life := rollup.lives.get(process.id)) is None:
                life = rollup.lives[process.id] = Life(process)  # it began in a lost part
            mark = figures.get("peak_rss_bytes", 0)
            if (rise := mark - life.highest.get("peak_rss_bytes", 0)) > largest.bytes:
                largest = MarkRise(rise, process.pid, mark)
            _add_row(life, t, figures)
        return largest

    def add_exits(self, rollup: Rollup, frame: Frame) -> None:
        for t, process in frame.ended:
            life = rollup.lives.setdefault(process.id, Life(process))
            life.exited, life.exit_t, life.last_phase = True, t, rollup.phases.get(process.pid)
            settle_error(rollup, process.pid)
            if process.role == "worker":
                rollup.history.progress.pop(process.pid, None)
            if process.role != "main":
                rollup.phases.pop(process.pid, None)
                self._traced_ended.append(life)
                if len(self._traced_ended) > _ENDED_TRACES_KEPT:
                    self._traced_ended.popleft().traces = {}
        if len(lives := rollup.lives) >= self._forget_at:  # a job may start millions
            minor = [k for k, v in lives.items() if v.exited and v.process.role != "main"]
            minor.sort(key=lambda key: lives[key].highest.get("peak_rss_bytes", 0))
            for key in minor[:-_ENDED_KEPT]:
                del lives[key]
                rollup.lives_left_out += 1
            self._forget_at = max(len(lives), _ENDED_KEPT) + _FORGOTTEN_AT_ONCE


def _add_row(life: Life, t: float, figures: Metrics) -> None:
    life.last = {name: figures[name] for name in _LAST if name in figures}
    if life.first_cpu_seconds is None and "cpu_wait_seconds" in figures:
        life.first_cpu_seconds = figures.get("cpu_seconds")
    for name in _HIGHEST:
        if (value := figures.get(name, -1)) > life.highest.get(name, -1):
            life.highest[name] = value
    held = figures.get("footprint_bytes", figures.get("anonymous_bytes", figures.get("rss_bytes")))
    if held is not None:
        held += figures.get("shmem_bytes", 0) + figures.get("swap_bytes", 0)
        add_point(life.traces, "held_kib", t, held // 1024, _DETAIL)
    for name in _TRACED:
        add_point(life.traces, name, t, figures.get(name), _DETAIL)
