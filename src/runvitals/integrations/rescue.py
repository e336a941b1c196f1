"""Decides, for all ranks alike, at which step to save a checkpoint before memory runs out."""

from collections.abc import Callable

from runvitals.model.warn import warn_once
from runvitals.trackers.low_memory import on_low_memory


class Rescue:
    def __init__(self) -> None:
        self._is_low = self._is_done = False
        on_low_memory(self._notice)

    def is_due(self, on_any_rank: Callable[[bool], bool]) -> bool:
        """True once. Every rank must ask at the same steps: saving from one alone deadlocks."""
        if self._is_done:
            return False
        is_low = self._is_low
        self._is_done = on_any_rank(is_low)
        if is_low:
            warn_once(self, "memory is running low; saving a checkpoint")
        return self._is_done

    def _notice(self) -> None:
        self._is_low = True
