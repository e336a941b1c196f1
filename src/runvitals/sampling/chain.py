"""A fallback chain: the best source that can be trusted wins, and the others' reasons are kept."""

import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from runvitals.core.codes import Reason
from runvitals.core.errors import reason_for
from runvitals.core.snapshot import Origin, Skipped
from runvitals.core.warn import warn_once
from runvitals.sources.errors import Unavailable

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
_FIRST_TRIAL_ANSWERS = 5
_RESET_SECONDS = 600  # after this long without a failure, trials and pauses start short again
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
    """When to try a source again, and when to trust it again.

    A source that has failed is on trial until it has answered several times in a row.
    Each new failure doubles the trial, so one that keeps failing soon stops being preferred.
    """

    def __init__(self) -> None:
        self.last_failure: Failure | None = None  # while it is on trial
        self._trial = self._answers_owed = self._pause_seconds = 0
        self._failed_at = self._retry_at = -float("inf")

    def is_due(self) -> bool:
        return time.monotonic() >= self._retry_at

    def answered(self) -> None:
        self._answers_owed -= 1
        self._retry_at = -float("inf")
        if self._answers_owed <= 0:
            self.last_failure = None

    def failed(self, failure: Failure) -> None:
        now = time.monotonic()
        if self.last_failure is None:
            if now - self._failed_at > _RESET_SECONDS:
                self._trial = self._pause_seconds = 0
            self._trial = 2 * self._trial or _FIRST_TRIAL_ANSWERS
        self.last_failure, self._answers_owed, self._failed_at = failure, self._trial, now

    def back_off(self) -> None:
        doubled = 2 * self._pause_seconds or _FIRST_PAUSE_SECONDS
        self._pause_seconds = min(doubled, _LONGEST_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + self._pause_seconds


class Link(Protocol[T_co]):
    age_seconds: float  # of its last answer
    health: Health

    def answer(self, *, last_resort: bool) -> T_co | Failure: ...


class Direct(Generic[T]):
    """A source that cannot hang, and so is read on the spot."""

    age_seconds = 0.0

    def __init__(self, read: Callable[[], T]) -> None:
        self.health = Health()
        self._read = read

    def answer(self, *, last_resort: bool) -> T | Failure:
        health = self.health
        if health.last_failure and not last_resort and not health.is_due():
            return health.last_failure
        try:
            value = self._read()
        except Exception as error:
            health.failed(failure := Failure.of(error))
            health.back_off()
            return failure
        if health.last_failure:
            health.answered()
        return value


def absent(reason: str, code: Reason) -> Direct[Any]:
    """A link for a source that this machine lacks for good."""
    failure = Failure(reason, code)
    return Direct(lambda: failure)


class Chain(Generic[T]):
    def __init__(self, topic: str, links: dict[str, Link[T]], *, quiet: bool = False) -> None:
        """A quiet chain leaves the warning to another that has the same source."""
        self.topic = topic
        self.links = links
        self.source: str | None = None
        self.failures: dict[str, Failure] = {}
        self._quiet = quiet
        self._last_link = next(reversed(links), None)

    def read(self) -> T | None:
        """None if no source answers. Never raises."""
        had_none = self.source is None
        value, self.source = None, None
        failures = self.failures = {}
        for source, link in self.links.items():
            answer = link.answer(last_resort=had_none or source == self._last_link)
            if isinstance(answer, Failure):
                failures[source] = answer
            elif (earlier := link.health.last_failure) is None:
                value, self.source = answer, source
                break
            elif self.source is None:  # on trial, it serves only if no other can
                value, self.source, better = answer, source, dict(failures)
                failures[source] = Failure(f"back on trial, after: {earlier.reason}", earlier.code)
        if self.source in failures:  # it serves after all, so only the better ones were skipped
            self.failures = better
        if failures:
            self._warn()
        return value

    def origin(self) -> Origin:
        age = self.links[self.source].age_seconds if self.source else 0.0
        origin = Origin(self.source, age and round(age, 2), [])
        for source, failure in self.failures.items():
            origin.skipped.append(Skipped(source, *failure))
        return origin

    def failure(self) -> str | None:
        """Why the last read gave nothing."""
        return None if self.source else "; ".join(each.reason for each in self.failures.values())

    def _warn(self) -> None:
        for source, (reason, code) in self.failures.items():
            # A source that is merely absent gets a warning only if a worse one is used instead.
            if not self._quiet and (code.is_fault or (self.source and code is not Reason.PENDING)):
                outcome = f"using {self.source}" if self.source else "it stays unknown"
                message = f"cannot read {self.topic} from {source} ({reason}); {outcome}"
                warn_once((self.topic, source), message)
                return
