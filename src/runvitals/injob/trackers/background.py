"""Keeps the job's totals fresh on a thread, so that the training loop never reads PSS."""

import os
import threading
import time

from runvitals.core.errors import reason_for
from runvitals.core.rates import Rates
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.sampling.budget import Budget
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import JobMemory, Measurement
from runvitals.sampling.limits import memory_limit
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.syscalls import holding_gil
from runvitals.sources.processes import Job

_INTERVAL_SECONDS = 1.0
_PAUSE_PER_COST = 300  # this thread holds the GIL, so a large tree is read less often
_PSS_PATIENCE_SECONDS = 1.0
_FIRST_READING_SECONDS = 1.5
_NOTHING = Measurement([], {})


class BackgroundReader:
    def __init__(self) -> None:
        self._started = False
        self._latest = _NOTHING
        self._expires = 0.0
        self._has_read = threading.Event()

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        # Whatever the thread needs is imported first: a fork would inherit an import's lock held.
        sources = Sources(Job(os.getpid()), Files(calls=holding_gil()))
        sources.memory.read()
        sources.process_memory.read()
        try:
            start_thread("runvitals", self._run, sources)
        except RuntimeError as error:
            warn_once("background", f"the job's memory total stays unknown ({error})")
            self._has_read.set()

    def await_first(self) -> None:
        """For a moment, so that a log's first row has the keys of its later ones."""
        self._has_read.wait(_FIRST_READING_SECONDS)

    def latest(self) -> Measurement:
        """Empty until there is a reading, and again if readings have stopped."""
        return self._latest if time.monotonic() < self._expires else _NOTHING

    def _run(self, sources: Sources) -> None:
        memory = JobMemory(sources, Budget(), _PSS_PATIENCE_SECONDS)
        cpu, rates = JobCpu(), Rates(_INTERVAL_SECONDS)
        while True:
            started = time.thread_time()
            try:
                measurement = _measure(sources, memory, cpu, rates)
            except Exception as error:
                warn_once("background", f"cannot total the job's memory ({reason_for(error)})")
                measurement = _NOTHING
            pause = max(_INTERVAL_SECONDS, (time.thread_time() - started) * _PAUSE_PER_COST)
            self._latest = measurement
            self._expires = time.monotonic() + pause + 60
            self._has_read.set()
            time.sleep(pause)


def _measure(sources: Sources, memory: JobMemory, cpu: JobCpu, rates: Rates) -> Measurement:
    processes, metrics, basis = memory.measure() or Measurement([], {})
    seconds = cpu.update(processes)
    if memory.pss_is_refused:
        processes, metrics = [], {}
    if seconds is not None:
        metrics |= rates.update(time.monotonic(), {"job.cpu.used_seconds": seconds})
    if limit := memory_limit(sources, sources.memory.read() or {}, metrics):
        metrics["job.memory.limit_bytes"] = limit.limit_bytes
        if limit.headroom_bytes is not None:
            metrics["job.memory.headroom_bytes"] = limit.headroom_bytes
    return Measurement(processes, metrics, basis)
