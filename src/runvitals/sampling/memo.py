"""Work for each process that is done again only when the figures that it rests on change."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import attrgetter, itemgetter, ne
from typing import Generic, TypeVar

from runvitals.sources.processes import Reading

T = TypeVar("T")


class Memo(Generic[T]):
    """No Python code runs for a process that is as it was, so hundreds of idle ones cost little."""

    def __init__(self, *fields: str) -> None:
        self._key_of = attrgetter("id", *fields)
        self._keys: list[object] = []
        self._results: list[T] = []

    def map(self, work: Callable[[Reading], T], processes: Sequence[Reading]) -> Sequence[T]:
        """The results hold until the next call."""
        if len(processes) != len(self._keys):
            self._results = list(map(work, processes))
            self._keys = list(map(self._key_of, processes))
            return self._results
        # A new list of keys for each sample would keep the garbage collector busy.
        for index in compress(count(), map(ne, map(self._key_of, processes), self._keys)):
            process = processes[index]
            self._results[index], self._keys[index] = work(process), self._key_of(process)
        return self._results

    def forget(self) -> None:
        """For when something else that the work rests on has changed."""
        self._keys, self._results = [], []


def columns(rows: Sequence[tuple[int, ...]]) -> list[list[int]]:
    """As `zip(*rows)`, which would make an iterator of each row for the collector to look at."""
    return [list(map(itemgetter(index), rows)) for index in range(len(rows[0]))]
