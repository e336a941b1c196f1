"""How much CPU time reading PSS may take."""

import time
from collections.abc import Callable

_SHARE_OF_A_CORE = 0.003  # in the long run
_CREDIT_SECONDS = 1.0  # lent up front, and the most that can be saved
_PAUSE_PER_COST = 19  # even on credit, the job's mmap locks are left alone 95% of the time


class Budget:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._balance = _CREDIT_SECONDS
        self._as_of = self._resume_at = clock()

    def allows(self, *, reserve: float) -> bool:
        """`reserve` is the share of the credit to keep for a reading that matters more."""
        self._accrue()
        return self._balance >= reserve * _CREDIT_SECONDS and self._as_of >= self._resume_at

    def charge(self, cpu_seconds: float) -> None:
        self._accrue()
        self._balance -= cpu_seconds
        self._resume_at = self._as_of + cpu_seconds * _PAUSE_PER_COST

    def _accrue(self) -> None:
        now = self._clock()
        earned = (now - self._as_of) * _SHARE_OF_A_CORE
        self._balance, self._as_of = min(_CREDIT_SECONDS, self._balance + earned), now
