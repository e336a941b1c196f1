"""Hands figures to a sink on a thread of its own, through a queue of bounded size."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from queue import Empty, SimpleQueue
from typing import Any

from runvitals.core.errors import reason_for
from runvitals.core.threads import start_thread
from runvitals.core.units import counted
from runvitals.core.warn import warn_once
from runvitals.export.sinks import DataPoint

CAPACITY = 10_000
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _CLOSING_SECONDS = 0.001, 5.0, 5.0
_TRIES = 30  # about 90 s; after that the fault may be in the point, not in the sink
_DOWN_AFTER = 12  # failures, or 4 s; closing does not wait for a sink that is down


class Outbox:
    """When it is full the oldest points are dropped. A write that raises is tried again.

    It takes no lock, because the job may be interrupted at any moment. A fork needs a new one.
    """

    def __init__(
        self,
        name: str,
        write: Callable[[list[DataPoint]], Any],
        batch: int = 1,
        *,
        tries_again: bool = False,
    ) -> None:
        """With `tries_again`, `write` does its own retries, so one failure means it is down."""
        self._name, self._write, self._batch, self._tries_again = name, write, batch, tries_again
        self._thread: threading.Thread | None = None
        self._queue: deque[DataPoint] = deque()
        self._wakeups: SimpleQueue[bool] = SimpleQueue()
        self._progress: SimpleQueue[None] = SimpleQueue()
        self._put = self._dropped = 0  # counted by the caller's thread
        self._settled = self._given_up = self._failures = 0  # counted by the outbox's thread
        self._is_closed = False

    def __len__(self) -> int:
        """Points that the sink has yet to take."""
        return self._put - self._settled - self._dropped

    @property
    def is_down(self) -> bool:
        return self._failures >= (1 if self._tries_again else _DOWN_AFTER)

    def put(self, point: DataPoint) -> None:
        if len(self._queue) >= CAPACITY:
            with contextlib.suppress(IndexError):
                self._queue.popleft()
                self._dropped += 1
            warn_once((self, "full"), f"{self._name} does not keep up, so old readings are dropped")
        self._put += 1
        self._queue.append(point)
        if self._wakeups.empty():
            self._wakeups.put(True)
        if self._thread is None:
            with contextlib.suppress(RuntimeError):  # the next point tries again
                self._thread = start_thread("runvitals-export", self._serve)

    def wait(self, seconds: float) -> None:
        """Until all is written, the time is up, or the sink is seen to be down."""
        deadline = time.monotonic() + seconds
        while self and not self.is_down and (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(Empty):
                self._progress.get(timeout=left)

    def close(self, seconds: float) -> None:
        self.wait(seconds)
        self._is_closed = True
        self._wakeups.put(False)
        if lost := len(self) + self._dropped + self._given_up:
            cause = self if self._tries_again else (self, "lost")
            warn_once(cause, f"{counted(lost, 'reading')} did not reach {self._name}")

    def _serve(self) -> None:
        while self._wakeups.get():
            while self._queue and not self._is_closed:
                count = min(self._batch, len(self._queue))
                self._deliver([self._queue.popleft() for _ in range(count)])

    def _deliver(self, points: list[DataPoint]) -> None:
        while points and not self._is_closed:
            try:
                self._write(points)
            except (Exception, SystemExit) as error:
                if self._is_closed:  # closing has said what was lost, and nothing is tried again
                    return
                cause = f"cannot write to {self._name} ({reason_for(error)[:300]})"
                warn_once(self, f"{cause}; the job runs on, and this is tried again")
                self._failures += 1  # after the warning, since closing may now stop waiting
                if self._failures % _TRIES == 0:
                    points = points[1:]
                    self._given_up += 1
                    self._settled += 1
                self._tell_progress()
                pause = _FIRST_PAUSE_SECONDS * 2 ** min(self._failures, 20)
                time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            else:
                self._settled += len(points)
                self._failures, points = 0, []
                self._tell_progress()

    def _tell_progress(self) -> None:
        if self._progress.empty():
            self._progress.put(None)


def close_all(outboxes: Iterable[Outbox]) -> None:
    """They share one deadline."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    for outbox in outboxes:
        outbox.close(deadline - time.monotonic())
