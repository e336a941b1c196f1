"""How a source is doing: when to try it again, and when to trust it again."""

import time
from typing import NamedTuple

from runvitals.core.codes import Reason
from runvitals.core.errors import reason_for
from runvitals.sources.errors import Unavailable

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
_FIRST_TRIAL_ANSWERS = 5
_FORGIVEN_SECONDS = 600
_CODES: dict[type, Reason] = {FileNotFoundError: Reason.MISSING, PermissionError: Reason.DENIED}


class Failure(NamedTuple):
    reason: str
    code: Reason = Reason.FAILED

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, Unavailable):
            reason, code = str(error), error.code
        else:
            reason, code = reason_for(error), _CODES.get(type(error), Reason.FAILED)
        return cls(reason.encode(errors="backslashreplace").decode(), code)  # a path may be bytes


class Health:
    """A source that has failed is on trial until it has answered several times in a row.

    Each relapse doubles the trial, so one that keeps failing soon stops taking over at all.
    """

    def __init__(self) -> None:
        self.doubt: Failure | None = None  # its last failure, while it is on trial
        self._trial = self._answers_owed = self._pause_seconds = 0
        self._failed_at = self._retry_at = -float("inf")

    def is_due(self) -> bool:
        return time.monotonic() >= self._retry_at

    def answered(self) -> None:
        self._answers_owed -= 1
        self._retry_at = -float("inf")
        if self._answers_owed <= 0:
            self.doubt = None

    def failed(self, failure: Failure) -> None:
        now = time.monotonic()
        if self.doubt is None:
            if now - self._failed_at > _FORGIVEN_SECONDS:
                self._trial = self._pause_seconds = 0
            self._trial = 2 * self._trial or _FIRST_TRIAL_ANSWERS
        self.doubt, self._answers_owed, self._failed_at = failure, self._trial, now

    def back_off(self) -> None:
        doubled = 2 * self._pause_seconds or _FIRST_PAUSE_SECONDS
        self._pause_seconds = min(doubled, _LONGEST_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + self._pause_seconds
