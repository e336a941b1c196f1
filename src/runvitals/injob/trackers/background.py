"""Keeps the job's totals fresh on a thread, so that the training loop never reads PSS."""

import os
import threading
import time

from runvitals.core.errors import reason_for
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, Sampler, open_sampler
from runvitals.sources.processes import Job

_INTERVAL_SECONDS = 1.0
_PAUSE_PER_COST = 300  # pause this many times as long as a reading took, since it holds the GIL
_FIRST_READING_SECONDS = 1.5
_NOTHING = Sample(0.0)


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
        profile = Profile(Job(os.getpid()), _INTERVAL_SECONDS, needs_pss=True, in_job=True)
        sampler = open_sampler(profile)
        sampler.sources.memory.read()
        sampler.sources.process_memory.read()
        try:
            start_thread("runvitals", self._run, sampler)
        except RuntimeError as error:
            warn_once("background", f"the job's memory total stays unknown ({error})")
            self._has_read.set()

    def await_first(self) -> None:
        """Wait briefly for a reading, so that a log's first row has the keys of its later ones."""
        self._has_read.wait(_FIRST_READING_SECONDS)

    def latest(self) -> Sample:
        """Empty until there is a reading, and again if readings have stopped."""
        return self._latest if time.monotonic() < self._expires else _NOTHING

    def _run(self, sampler: Sampler) -> None:
        while True:
            started = time.thread_time()
            try:
                sample = sampler.sample()
            except Exception as error:
                warn_once("background", f"cannot total the job's memory ({reason_for(error)})")
                sample = _NOTHING
            pause = max(_INTERVAL_SECONDS, (time.thread_time() - started) * _PAUSE_PER_COST)
            self._latest = sample
            self._expires = time.monotonic() + pause + 60
            self._has_read.set()
            time.sleep(pause)
