"""Warns once of each thing that runs low. For memory, it signals those that can act on it."""

import contextlib
import os

from runvitals.core.snapshot import ProcessId
from runvitals.core.text import signal_name
from runvitals.core.warn import warn_once
from runvitals.recorder.control import is_writable
from runvitals.recorder.deadline import DeadlineRecorder
from runvitals.recorder.forecasts import Forecasts
from runvitals.recorder.overrun import OverrunForecast
from runvitals.recording.rollup import Rollup
from runvitals.sampling.low_memory import LowMemory
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import has_handler


class Alarm:
    def __init__(self, signum: int | None, deadline: DeadlineRecorder) -> None:
        self._signum = signum
        self._memory = LowMemory()
        self._forecasts = Forecasts()
        self._overrun = OverrunForecast(deadline)
        self._signalled: list[ProcessId] = []

    def check(self, sample: Sample, rollup: Rollup) -> None:
        self._check_memory(sample)
        for cause, warning in self._forecasts.check(sample):
            _warn(cause, warning)
        if overrun := self._overrun.warning(rollup):
            _warn("time limit", overrun)

    def _check_memory(self, sample: Sample) -> None:
        room = sample.metrics.get("job.memory.headroom_bytes")
        limit = sample.metrics.get("job.memory.limit_bytes")
        if not (sample.processes and limit and room is not None):
            return
        if shortage := self._memory.check(sample.monotonic, room, limit):
            action = self._signal(self._signum, sample) if self._signum else ""
            _warn("low memory", f"{shortage}{action}")

    def _signal(self, signum: int, sample: Sample) -> str:
        for process in sample.processes:
            is_due = process.role in ("main", "rank") and process.id not in self._signalled
            # Most signals kill a process that has no handler, so it waits until it has one.
            if is_due and has_handler(Files(), process.pid, signum):
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signum)
                    self._signalled.append(process.id)
        name, pids = signal_name(signum), ", ".join(str(pid) for pid, _ in self._signalled)
        if not pids:
            return f"; {name} was not sent yet, as no main or rank process is seen to handle it"
        return f"; sent {name} to PID {pids}"


def _warn(cause: str, message: str) -> None:
    if is_writable(2):  # blocking here would cost the last samples before a kill
        warn_once(cause, message)
