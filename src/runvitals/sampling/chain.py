"""A fallback chain: the best source that can be trusted wins, and the others' reasons are kept."""

import itertools
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin, Skipped
from runvitals.core.warn import warn_once
from runvitals.sampling.health import Failure, Health

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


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
        if health.doubt and not last_resort and not health.is_due():
            return health.doubt
        try:
            value = self._read()
        except Exception as error:
            health.failed(failure := Failure.of(error))
            health.back_off()
            return failure
        if health.doubt:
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
            elif (doubt := link.health.doubt) is None:
                value, self.source = answer, source
                break
            elif self.source is None:  # on trial, it serves only if no other can
                value, self.source = answer, source
                failures[source] = doubt._replace(reason=f"back on trial, after: {doubt.reason}")
        if failures:
            if self.source in failures:  # then so are the lesser ones, which were not skipped
                better = itertools.takewhile(lambda pair: pair[0] != self.source, failures.items())
                self.failures = dict(better)
            self._warn()
        return value

    def origin(self) -> Origin:
        age = round(self.links[self.source].age_seconds, 2) if self.source else 0.0
        skipped = [Skipped(source, *failure) for source, failure in self.failures.items()]
        return Origin(self.source, age, skipped)

    def failure(self) -> str | None:
        """Why the last read gave nothing."""
        if self.source:
            return None
        return "; ".join(each.reason for each in self.failures.values())

    def _warn(self) -> None:
        for source, (reason, code) in self.failures.items():
            # What a machine simply lacks is no news, unless a lesser source has to stand in.
            if not self._quiet and (code.is_fault or (self.source and code is not Reason.PENDING)):
                outcome = f"using {self.source}" if self.source else "it stays unknown"
                message = f"cannot read {self.topic} from {source} ({reason}); {outcome}"
                warn_once((self.topic, source), message)
                return
