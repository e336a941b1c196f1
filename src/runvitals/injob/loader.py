"""Measures exactly how long a loop waits for its data."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from runvitals.injob.sender import send

T = TypeVar("T")

_SEND_SECONDS = 0.25


class WaitClock:
    """Adds up the waits for all the loaders of one loop."""

    def __init__(self) -> None:
        self.is_in_use = False
        self._since_taken = 0.0
        # The time in which new workers start up is left out of both figures sent to a recording.
        self._steady = self._start_ups = self._sent_at = 0.0
        self._began: float | None = None

    def take(self) -> float:
        """The seconds waited since the last call."""
        taken, self._since_taken = self._since_taken, 0.0
        return taken

    def add(self, since: float, *, is_between_passes: bool) -> None:
        now = time.perf_counter()
        self._since_taken += now - since
        self._began = since if self._began is None else self._began
        if is_between_passes:
            self._start_ups += now - since
        else:
            self._steady += now - since
        if is_between_passes or now - self._sent_at >= _SEND_SECONDS:
            self._sent_at = now
            elapsed = now - self._began - self._start_ups
            send("waited", seconds=round(self._steady, 3), of_seconds=round(elapsed, 3))


class TimedLoader(Generic[T]):
    """Gives what the loader gives, and has its length and attributes."""

    def __init__(self, loader: Iterable[T], clock: WaitClock) -> None:
        self._loader = loader
        self._clock = clock
        self._as_iterator: _TimedIterator[T] = _TimedIterator(loader, clock)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[T]:
        since = time.perf_counter()
        batches = iter(self._loader)
        self._clock.add(since, is_between_passes=True)
        return _TimedIterator(batches, self._clock)

    def __next__(self) -> T:
        """This works only if the loader is itself an iterator."""
        return next(self._as_iterator)

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_loader":  # unpickling asks before `_loader` is set
            raise AttributeError(name)
        return getattr(self._loader, name)


class _TimedIterator(Generic[T]):
    """Not a generator: that would hold on to each batch, and end at the first exception."""

    def __init__(self, batches: Iterator[T], clock: WaitClock) -> None:
        self._batches = batches
        self._clock = clock
        self._is_first = True

    def __iter__(self) -> "_TimedIterator[T]":
        return self

    def __next__(self) -> T:
        since, is_between_passes = time.perf_counter(), True
        try:
            batch = next(self._batches)
            is_between_passes, self._is_first = self._is_first, False
            return batch
        finally:
            self._clock.add(since, is_between_passes=is_between_passes)
