"""Lets a job act before it runs out of memory: `on_low_memory()`, and a last checkpoint."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from runvitals.core.codes import LimitSource
from runvitals.core.errors import InputError
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error, warn_once
from runvitals.injob.trackers.readers import current_readers
from runvitals.sampling.low_memory import LowMemory

Callback = TypeVar("Callback", bound=Callable[[], object])

_CHECK_SECONDS = 0.25


def on_low_memory(callback: Callback) -> Callback:
    """Call `callback()` once, on a thread of ours, when little memory is left or soon will be.

    It needs no recording, and can be used as a decorator. A forked child is not called back.
    """
    if not callable(callback):
        raise InputError(f"a callback is a function without arguments, not {callback!r}")
    _start_watching(callback, threading.Event())
    return callback


class LowMemorySave:
    """Decides, for all ranks alike, at which step to save. It watches for as long as it is kept."""

    def __init__(self) -> None:
        self._is_done = False
        self._start()

    def is_due(self, on_any_rank: Callable[[bool], bool], where: str = "") -> bool:
        """True once. Every rank must ask at the same steps: saving from one alone deadlocks."""
        if self._is_done:
            return False
        if self._pid != os.getpid():  # a fork has none of our threads
            self._start()
        self._is_done = on_any_rank(is_low := self._low.is_set())
        if is_low:
            warn_once(object(), f"memory is running low; saving a checkpoint{where}")
        return self._is_done

    def _start(self) -> None:
        self._pid: int = os.getpid()
        self._low, stop = threading.Event(), threading.Event()
        weakref.finalize(self, stop.set).atexit = False
        _start_watching(self._low.set, stop)


def _start_watching(callback: Callable[[], object], stop: threading.Event) -> None:
    with warn_on_error("cannot watch for low memory"):
        _is_low(LowMemory())  # here first, so that the thread has nothing left to import
        start_thread("runvitals-low", _watch, callback, stop)


def _watch(callback: Callable[[], object], stop: threading.Event) -> None:
    memory = LowMemory()
    with warn_on_error("the low-memory callback failed"):
        while not _is_low(memory):
            if stop.wait(_CHECK_SECONDS):
                return
        callback()


def _is_low(memory: LowMemory) -> bool:
    with (readers := current_readers()):
        limit = readers.memory_limit(readers.sources.memory.read() or {})
        if limit and limit.code is LimitSource.SLURM:
            readers.background.start()  # under Slurm's variables, the job's own total is the usage
    if limit is None or limit.headroom_bytes is None:
        return False
    return bool(memory.check(time.monotonic(), limit.headroom_bytes, limit.limit_bytes))
