"""`on_low_memory()`: calls a job back before it is killed."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from runvitals.core.errors import InputError, reason_for
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.injob.trackers.readers import current_readers
from runvitals.sampling.limits import MemoryLimit
from runvitals.sampling.low_memory import LowMemory

Callback = TypeVar("Callback", bound=Callable[[], object])

_CHECK_SECONDS = 0.25


def on_low_memory(callback: Callback) -> Callback:
    """Call `callback()` once, on a thread of ours, when little memory is left or soon will be.

    It needs no recording, and can be used as a decorator. A forked child is not called back.
    """
    if not callable(callback):
        raise InputError(f"a callback is a function without arguments, not {callback!r}")
    watch_memory(callback, threading.Event())
    return callback


def watch_memory(callback: Callable[[], object], stop: threading.Event) -> None:
    try:
        _read_limit()  # here first, so that the thread has nothing left to import
        start_thread("runvitals-low", _watch, callback, stop)
    except Exception as error:
        warn_once("on_low_memory", f"cannot watch for low memory ({reason_for(error)})")


def _watch(callback: Callable[[], object], stop: threading.Event) -> None:
    memory = LowMemory()
    try:
        while True:
            limit = _read_limit()
            room = limit and limit.headroom_bytes
            if (
                limit
                and room is not None
                and memory.check(time.monotonic(), room, limit.limit_bytes)
            ):
                break
            if stop.wait(_CHECK_SECONDS):
                return
        callback()
    except Exception as error:
        warn_once(id(callback), f"the low-memory callback failed ({reason_for(error)})")


def _read_limit() -> MemoryLimit | None:
    with (readers := current_readers()):
        limit = readers.memory_limit(readers.sources.memory.read() or {})
        if limit and not limit.origin.startswith(("cgroup", "host")):
            readers.background.start()  # under Slurm's variables, the job's own total is the usage
        return limit
