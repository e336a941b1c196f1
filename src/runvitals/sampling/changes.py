"""Skips the work for idle processes, each of which is the same `Reading` from sample to sample."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import attrgetter, is_not

from runvitals.sources.processes import Reading


class Changes:
    """Tells which processes have been read anew since it was last asked."""

    def __init__(self, *fields: str) -> None:
        """A change in one of `fields` counts as another process."""
        self._identity = attrgetter("id", *fields)
        self._last: list[Reading] | None = None

    def places(self, processes: Sequence[Reading]) -> list[int] | None:
        """The indexes of those read anew. None if all were, or one has come, gone or moved."""
        last, self._last, identity = self._last, list(processes), self._identity
        if last is None or len(last) != len(processes):
            return None
        places = list(compress(count(), map(is_not, processes, last)))
        if len(places) == len(processes):
            return None
        for place in places:
            if identity(processes[place]) != identity(last[place]):
                return None
        return places

    def among(self, processes: Sequence[Reading]) -> list[Reading] | None:
        """As `places`, but the processes themselves."""
        places = self.places(processes)
        return None if places is None else [processes[place] for place in places]

    def forget(self) -> None:
        """For when something else that the work rests on has changed."""
        self._last = None


class Columns(Changes):
    """Some figures of every process, worked out again only for those that were read anew."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._columns: list[list[int]] = [[] for _ in range(width)]

    def of(
        self, processes: Sequence[Reading], figures: Callable[[Reading], Sequence[int]]
    ) -> list[list[int]]:
        """A list for each figure. They hold until the next call."""
        if (places := self.places(processes)) is None:
            rows = list(map(figures, processes))
            self._columns = [[row[index] for row in rows] for index in range(len(self._columns))]
        for place in places or ():
            for column, figure in zip(self._columns, figures(processes[place]), strict=True):
                column[place] = figure
        return self._columns
