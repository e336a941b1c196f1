"""Keeps the job's memory total fresh on a thread, so that the training loop never reads PSS."""

import os
import threading
import time

from runvitals.model.errors import reason_for
from runvitals.model.warn import warn_once
from runvitals.sampling.budget import Budget
from runvitals.sampling.job_memory import JobMemory, Measurement
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.syscalls import holding_gil
from runvitals.sources.processes import Job

_INTERVAL_SECONDS = 1.0
_PAUSE_PER_COST = 300  # this thread holds the GIL, so a large tree is read less often
_PSS_PATIENCE_SECONDS = 1.0
_NOTHING = Measurement([], {})


class BackgroundReader:
    def __init__(self) -> None:
        self._started = False
        self._latest = _NOTHING
        self._expires = 0.0

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        # Whatever the thread needs is imported first: a fork would inherit an import's lock held.
        sources = Sources(Job(os.getpid()), Files(calls=holding_gil()))
        sources.memory.read()
        sources.process_memory.read()
        try:
            threading.Thread(
                target=self._run, args=[sources], name="runvitals", daemon=True
            ).start()
        except RuntimeError as error:
            warn_once("background", f"the job's memory total stays unknown ({error})")

    def latest(self) -> Measurement:
        """Empty until there is a reading, and again if readings have stopped."""
        return self._latest if time.monotonic() < self._expires else _NOTHING

    def _run(self, sources: Sources) -> None:
        memory = JobMemory(sources, Budget(), _PSS_PATIENCE_SECONDS)
        while True:
            started = time.thread_time()
            try:
                measurement = memory.measure()
            except Exception as error:
                warn_once("background", f"cannot total the job's memory ({reason_for(error)})")
                measurement = None
            pause = max(_INTERVAL_SECONDS, (time.thread_time() - started) * _PAUSE_PER_COST)
            self._latest = measurement if measurement and not memory.pss_is_refused else _NOTHING
            self._expires = time.monotonic() + pause + 60
            time.sleep(pause)
