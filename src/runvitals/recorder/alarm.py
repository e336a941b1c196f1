"""The one warning, and the one signal, that a job gets before it runs out of memory."""

import contextlib
import os

from runvitals.core.text import signal_name
from runvitals.core.warn import warn_once
from runvitals.recorder.control import is_writable
from runvitals.sampling.low_memory import LowMemory
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import has_handler


class Alarm:
    def __init__(self, signum: int | None) -> None:
        self._signum = signum
        self._memory: LowMemory | None = LowMemory()

    def check(self, sample: Sample) -> None:
        room, limit = map(
            sample.metrics.get, ("job.memory.headroom_bytes", "job.memory.limit_bytes")
        )
        if not (self._memory and sample.processes and limit and room is not None):
            return
        if shortage := self._memory.check(sample.monotonic, room, limit):
            self._memory = None
            action = self._signal(self._signum, sample) if self._signum else ""
            if is_writable(2):  # the last samples before a kill are the ones that matter
                warn_once("low memory", f"{shortage}{action}")

    def _signal(self, signum: int, sample: Sample) -> str:
        told = []
        for process in sample.processes:
            # Most signals kill a process that has no handler for them.
            if process.role in ("main", "rank") and has_handler(Files(), process.pid, signum):
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signum)
                    told.append(str(process.pid))
        name = signal_name(signum)
        if not told:
            return f"; {name} was not sent, as no main or rank process is seen to handle it"
        return f"; sent {name} to PID {', '.join(told)}"
