"""Reads a source that can hang on a thread of its own, which nothing waits long for."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from queue import Empty, SimpleQueue
from typing import Generic, NamedTuple, TypeVar

from runvitals.core.codes import Reason
from runvitals.core.threads import start_thread
from runvitals.sampling.chain import Failure, Health

T = TypeVar("T")

HANG_SECONDS = 2.4
_WAKING_SECONDS = 0.25
HANGS = Failure("it does not answer", Reason.NO_ANSWER)
PENDING = Failure("it has not answered yet", Reason.PENDING)
NO_THREAD = Failure("no thread can be started to read it", Reason.PENDING)  # as while Python exits


class Pace(NamedTuple):
    """How a reader treats slow sources."""

    patience_seconds: float  # for an answer, from when it was asked for
    keep_seconds: float  # the age at which an answer expires
    start_seconds: float  # before a first answer counts as hanging
    interval_seconds: float | None  # between readings; None for one-off readings

    @property
    def is_repeated(self) -> bool:
        """If so, threads and helpers stay between readings."""
        return self.interval_seconds is not None

    @classmethod
    def every(cls, interval_seconds: float) -> "Pace":
        # Without persistence mode, NVML takes seconds to start.
        return cls(min(interval_seconds / 4, 0.25), interval_seconds + 2, 15, interval_seconds)


ONE_OFF = Pace(2.5, 5, HANG_SECONDS, None)

# What each call in progress in this process reads, and when it began. Snapshots on several
# threads, or of several jobs, each have a poller of their own.
_calls: dict[object, tuple[Hashable, float]] = {}


class Poller(Generic[T]):
    """A link of a chain. A call that is stuck cannot be cancelled, so no second one is made."""

    def __init__(self, pace: Pace) -> None:
        self.health = Health()
        self.age_seconds = 0.0
        self.last_value: T | None = None  # however old
        self._pace = pace
        self._requests: SimpleQueue[Callable[[], T]] = SimpleQueue()
        self._replies: SimpleQueue[T | Failure] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._asked_at: float | None = None  # while a reply is outstanding
        self._reply: T | Failure = PENDING
        self._reply_as_of = 0.0

    def ask(self, read: Callable[[], T], subject: Hashable) -> None:
        """Start a reading, for `answer()` to pick up, unless one of `subject` is stuck."""
        self._collect(0)
        if self._asked_at is not None or not self.health.is_due():
            return
        now, subject = time.monotonic(), (os.getpid(), subject)
        if any(each == subject and now - at >= HANG_SECONDS for each, at in [*_calls.values()]):
            self._reply = HANGS
            return
        if self._thread is None:
            try:
                self._thread = start_thread("runvitals-poller", self._serve)
            except RuntimeError:
                self._reply = NO_THREAD
                return
        self._asked_at, _calls[self] = now, (subject, now)
        self._requests.put(read)

    def wait(self, seconds: float) -> None:
        """For the reading in progress, until it is that old. A last sample has no next one."""
        self._collect(seconds)

    def answer(self, *, last_resort: bool) -> T | Failure:
        self._collect(self._pace.patience_seconds)
        allowed = self._pace.start_seconds if self.last_value is None else HANG_SECONDS
        waited = 0 if self._asked_at is None else time.monotonic() - self._asked_at
        if waited >= allowed and self._reply is not HANGS:
            self._reply = HANGS
            # The whole process may have been suspended, so give the thread a moment to answer.
            if self._pace.interval_seconds:
                self._collect(waited + _WAKING_SECONDS)
        self.age_seconds = time.monotonic() - self._reply_as_of
        is_expired = self.age_seconds > self._pace.keep_seconds
        return PENDING if is_expired and not isinstance(self._reply, Failure) else self._reply

    def _collect(self, patience_seconds: float) -> None:
        if self._asked_at is None:
            return
        with contextlib.suppress(Empty):
            wait = max(0, self._asked_at + patience_seconds - time.monotonic())
            reply = self._reply = self._replies.get(timeout=wait)
            self._reply_as_of, self._asked_at = self._asked_at, None
            if isinstance(reply, Failure):
                self.health.failed(reply)
                self.health.back_off()
            else:
                self.health.answered()
                self.last_value = reply
            if self._thread and not self._pace.is_repeated:
                self._thread.join()
                self._thread = None

    def _serve(self) -> None:
        while True:
            read = self._requests.get()
            try:
                reply: T | Failure = read()
            except Exception as error:
                reply = Failure.of(error)
            del _calls[self]
            self._replies.put(reply)
            if not self._pace.is_repeated:
                return
