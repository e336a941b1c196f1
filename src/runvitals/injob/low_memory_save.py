"""Decides, for all ranks alike, at which step to save a checkpoint before memory runs out."""

import os
import threading
import weakref
from collections.abc import Callable

from runvitals.core.warn import warn_once
from runvitals.injob.low_memory import watch_memory


class LowMemorySave:
    """It watches for as long as it is kept."""

    def __init__(self) -> None:
        self._is_done = False
        self._watch()

    def is_due(self, on_any_rank: Callable[[bool], bool], where: str = "") -> bool:
        """True once. Every rank must ask at the same steps: saving from one alone deadlocks."""
        if self._is_done:
            return False
        if self._pid != os.getpid():  # a fork has none of our threads
            self._watch()
        is_low = self._low.is_set()
        self._is_done = on_any_rank(is_low)
        if is_low:
            warn_once(object(), f"memory is running low; saving a checkpoint{where}")
        return self._is_done

    def _watch(self) -> None:
        self._pid: int = os.getpid()
        self._low, stop = threading.Event(), threading.Event()
        weakref.finalize(self, stop.set).atexit = False
        watch_memory(self._low.set, stop)
