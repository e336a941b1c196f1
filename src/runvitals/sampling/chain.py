"""A fallback chain: the first source that answers wins, and the others' reasons are kept."""

from collections.abc import Callable
from typing import Generic, TypeVar

from runvitals.model.errors import reason_for
from runvitals.model.snapshot import Origin, Skipped
from runvitals.model.warn import warn_once
from runvitals.sources.errors import Absent, Unavailable

T = TypeVar("T")


class Chain(Generic[T]):
    def __init__(self, topic: str, links: dict[str, Callable[[], T]]) -> None:
        self.topic = topic
        self.source: str | None = None
        self.skipped: list[Skipped] = []
        self._links = links

    def read(self) -> T | None:
        """None if no source answers. Never raises."""
        self.source, self.skipped = None, []
        value, broken = None, False
        for source, read in self._links.items():
            try:
                value = read()
            except Exception as error:
                reason = str(error) if isinstance(error, Unavailable) else reason_for(error)
                self.skipped.append(Skipped(source, reason))
                broken |= not isinstance(error, Absent | FileNotFoundError)
            else:
                self.source = source
                break
        # What a machine simply lacks is no news, unless a lesser source has to stand in.
        if broken or (self.skipped and self.source):
            first = self.skipped[0]
            outcome = f"using {self.source}" if self.source else "it stays unknown"
            message = f"cannot read {self.topic} from {first.source} ({first.reason}); {outcome}"
            warn_once((self.topic, first.source), message)
        return value

    def origin(self) -> Origin:
        return Origin(self.source, 0.0, self.skipped)

    def failure(self) -> str | None:
        """Why the last read gave nothing."""
        if self.source:
            return None
        return "; ".join(each.reason for each in self.skipped) or "this system has no source for it"
