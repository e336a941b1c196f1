"""When Slurm will end the job: from its variables, and from `squeue` at a few moments.

The variables came with Slurm 23.02, and miss any later change of the limit.
"""

import contextlib
import os
import threading
import time

import msgspec

from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error
from runvitals.sources import squeue
from runvitals.sources.launcher import Environment, whole_number

_END, _START = "SLURM_JOB_END_TIME", "SLURM_JOB_START_TIME"
_UNLIMITED_SECONDS = 365 * 86400  # what Slurm adds to the start of a job without a limit
_OVERDUE_SECONDS = 90  # Slurm ends a job late, but one that is still alive by then has more time
_FRESH_SECONDS = 30  # an answer from so long before a moment will do for it
_RETRY_SECONDS = 1800
_DELAY_SECONDS, _SPREAD_SECONDS = 2, 8  # a short command never asks, nor an array's tasks at once


class TimeLimit(msgspec.Struct, frozen=True):
    end_time: float
    seconds: float | None
    source: str


class DeadlineFinder:
    """It never waits: `squeue` runs on a thread, and only if `may_ask`."""

    def __init__(self, environment: Environment, *, may_ask: bool) -> None:
        self.limit = _from_variables(environment)
        self.is_confirmed = False  # by `squeue`
        self.failure: str | None = None  # of the latest call
        self._environment = dict(environment)
        self._job = whole_number(environment, "SLURM_JOB_ID") if may_ask else None
        self._answered_at = 0.0
        self._thread: threading.Thread | None = None

    def check(self, lead_seconds: float) -> TimeLimit | None:
        """The limit as now known. Slurm is asked if there is none, so long before it, and after."""
        now, limit = time.time(), self.limit
        if limit:
            moments = limit.end_time - lead_seconds, limit.end_time + _OVERDUE_SECONDS
            if passed := [moment for moment in moments if moment <= now]:
                self.refresh(max(passed))
        elif not self._answered_at:
            self._ask(0, _DELAY_SECONDS + (self._job or 0) % _SPREAD_SECONDS)
        elif self.failure and not self.is_confirmed and now > self._answered_at + _RETRY_SECONDS:
            self.refresh(now)
        return limit if limit and now < limit.end_time + _OVERDUE_SECONDS else None

    def refresh(self, moment: float) -> bool:
        """Whether `limit` is as sure as it can be for that moment. If not, Slurm is being asked."""
        since = moment - _FRESH_SECONDS
        return self._answered_at >= since or not self._ask(since)

    def _ask(self, since: float, delay_seconds: float = 0) -> bool:
        if self._job is None or not hasattr(os, "posix_spawn"):
            return False
        if not (self._thread and self._thread.is_alive()):
            with contextlib.suppress(RuntimeError):  # the job has used up the threads
                self._thread = start_thread("runvitals-squeue", self._take, since, delay_seconds)
        return True

    def _take(self, since: float, delay_seconds: float) -> None:
        answer = None
        with warn_on_error("asking Slurm for the time limit failed"):
            answer = squeue.ask(self._environment, since, delay_seconds)
        if answer is None:
            self._job = None
            return
        if not answer.failure:
            end, seconds = answer.end_time, answer.limit_seconds
            self.limit = None if end is None else TimeLimit(end, seconds, "squeue")
            self.is_confirmed = True
        self.failure, self._answered_at = answer.failure, answer.time


def _from_variables(environment: Environment) -> TimeLimit | None:
    end, start = whole_number(environment, _END), whole_number(environment, _START)
    if not end or end - (start or time.time() - 86400) >= _UNLIMITED_SECONDS:
        return None
    return TimeLimit(end, end - start if start and start < end else None, _END)
