"""Lets a job save a checkpoint before the scheduler ends it."""

import math
import os
import time
from collections.abc import Callable

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_on_error, warn_once
from runvitals.sources.deadline import DeadlineFinder
from runvitals.sources.squeue import TIMEOUT_SECONDS

_SHARE_OF_LIMIT, _SHARE_TO_SAVE_AGAIN = 0.05, 0.8
_LEAST_MARGIN_SECONDS, _MOST_MARGIN_SECONDS = 30, 600


def checked_margin(seconds: float | None) -> float | None:
    if seconds is None or (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        return seconds
    raise InputError(f"deadline_margin is a number of seconds above 0, not {seconds!r}")


class DeadlineSave:
    """Decides, for all ranks alike, at which step to save: the last that surely leaves the margin.

    Each rank goes by its own clock and variables, and only the first asks the scheduler.
    """

    def __init__(self, margin_seconds: float | None, is_first_rank: Callable[[], bool]) -> None:
        self._margin_seconds, self._is_first_rank = margin_seconds, is_first_rank
        self._finder: DeadlineFinder | None = None
        self._pid = 0
        self._is_first = False
        self._is_overruled = False  # the first rank has shown that this one's limit is out of date
        self._started_at = time.time()
        self._saved_at: float | None = None
        self._stepped_at: float | None = None
        self._longest_seconds = 0.0  # between two steps, so with any evaluation or checkpoint

    def is_due(self, on_any_rank: Callable[[bool], bool], where: str = "") -> bool:
        """Every rank must ask at the same steps: saving from one alone deadlocks."""
        is_near = False
        with warn_on_error("cannot watch for the time limit"):
            is_near = self._is_near()
        if not on_any_rank(is_near):
            return False
        # After an extension, the other ranks' variables are out of date.
        if on_any_rank(not is_near and bool(self._finder and self._finder.is_confirmed)):
            self._is_overruled = not self._is_first
            return False
        self._saved_at, self._stepped_at, self._longest_seconds = time.time(), None, 0.0
        if self._is_first:
            warn_once(object(), f"the time limit is near; saving a checkpoint{where}")
        return True

    def _is_near(self) -> bool:
        if self._finder is None or self._pid != os.getpid():  # ranks are known by the first step
            self._pid, self._is_first = os.getpid(), self._is_first_rank()
            self._finder = DeadlineFinder(os.environ, may_ask=self._is_first)
        finder, before, self._stepped_at = self._finder, self._stepped_at, time.monotonic()
        if before is not None:
            self._longest_seconds = max(self._longest_seconds, self._stepped_at - before)
        margin = self._margin(finder)
        wanted = margin + self._longest_seconds
        # Slurm is asked a step earlier, so that its answer is here when it is needed.
        limit = finder.check(wanted + self._longest_seconds + TIMEOUT_SECONDS)
        if finder.failure and not (finder.limit or finder.is_confirmed):
            problem = f"squeue does not tell the time limit ({finder.failure})"
            warn_once("squeue", f"{problem}, so no checkpoint can be saved before it")
        if limit is None or self._is_overruled:
            return False
        left = limit.end_time - time.time()
        if self._saved_at is None:
            return left <= wanted
        # A save that came early, because of one long step or a later extension, is repeated.
        # That must not be so late that a kill leaves the good checkpoint half overwritten.
        was_early = limit.end_time - self._saved_at > 2 * margin
        return was_early and margin * _SHARE_TO_SAVE_AGAIN <= left <= wanted

    def _margin(self, finder: DeadlineFinder) -> float:
        limit = finder.limit
        granted = (limit.seconds or limit.end_time - self._started_at) if limit else 0
        usual = min(max(granted * _SHARE_OF_LIMIT, _LEAST_MARGIN_SECONDS), _MOST_MARGIN_SECONDS)
        return self._margin_seconds or usual
