"""Keeps macmon running, and offers its newest line as a link for several chains."""

import os
import threading
import time
from collections.abc import Callable

from runvitals.core.snapshot import Metrics
from runvitals.core.threads import start_thread
from runvitals.sampling.health import Failure, Health
from runvitals.sampling.poller import HANG_SECONDS, HANGS, NO_THREAD, PENDING, Pace
from runvitals.sources.apple import macmon
from runvitals.sources.errors import Unavailable
from runvitals.sources.helper import Helper

_FRESH_SECONDS = 1.25  # it prints twice a second
_RESTART_SECONDS, _FIRST_LINE_SECONDS = 5, 30  # without a sound line
_IDLE_SECONDS = 10  # after the last one-off reading
_SILENT = Failure("it has fallen silent")


class MacmonFeed:
    def __init__(self, program: str) -> None:
        self.health = Health()
        self._program = program
        self._latest: tuple[macmon.MacmonLine | Failure, float] = PENDING, 0.0
        self._lock = threading.Lock()
        self._is_running = False
        self._started_at = self._wanted_until = 0.0
        self._has_news = threading.Event()

    def ask(self, pace: Pace) -> None:
        """Start macmon, unless it is running or its pause is not over."""
        with self._lock:
            now = time.monotonic()
            until = float("inf") if pace.resident else now + _IDLE_SECONDS
            self._wanted_until = max(self._wanted_until, until)
            if self._is_running or not self.health.is_due():
                return
            self._is_running, self._started_at = True, now
            if self.health.doubt is None:  # on trial, its first line is not worth waiting for
                self._latest = PENDING, now
                self._has_news.clear()
        try:
            start_thread("runvitals-macmon", self._run)
        except RuntimeError:
            self._stopped(NO_THREAD)

    def latest(self, pace: Pace) -> tuple[macmon.MacmonLine | Failure, float]:
        """Its newest line, and that line's age."""
        if not pace.resident:
            self._has_news.wait(self._started_at + pace.patience_seconds - time.monotonic())
        line, as_of = self._latest
        age = time.monotonic() - as_of
        if line is PENDING:
            return HANGS if age >= HANG_SECONDS else PENDING, age
        return line if isinstance(line, Failure) or age <= _FRESH_SECONDS else PENDING, age

    def _run(self) -> None:
        failure = None
        try:
            with Helper(self._program, *macmon.ARGUMENTS) as helper:
                self._follow(helper)
        except Exception as error:
            failure = Failure.of(error)
        self._stopped(failure)

    def _follow(self, helper: Helper) -> None:
        """Until it is no longer wanted. Raises when it has to be started again."""
        give_up_at = time.monotonic() + _FIRST_LINE_SECONDS
        outcome: macmon.MacmonLine | Failure = HANGS
        while time.monotonic() < self._wanted_until:
            try:
                text = helper.next_line(_FRESH_SECONDS)
            except Unavailable:
                if helper.was_ended:
                    return
                raise
            if text or outcome is not HANGS:
                self._publish(outcome := _understand(text))
            if not isinstance(outcome, Failure):
                give_up_at = time.monotonic() + _RESTART_SECONDS
            elif time.monotonic() >= give_up_at:
                raise Unavailable(outcome.reason)
            time.sleep(0.02)  # however fast it prints, we read little

    def _publish(self, outcome: macmon.MacmonLine | Failure) -> None:
        if isinstance(outcome, Failure):
            self.health.failed(outcome)
        else:
            self.health.answered()
        self._latest = outcome, time.monotonic()
        self._has_news.set()

    def _stopped(self, failure: Failure | None) -> None:
        with self._lock:
            if failure:
                self._publish(failure)
                self.health.back_off()
            self._is_running = False


class MacmonLink:
    """One group of metrics from the feed."""

    def __init__(
        self, feed: MacmonFeed, pace: Pace, pick: Callable[[macmon.MacmonLine], Metrics]
    ) -> None:
        self.health = feed.health
        self.age_seconds = 0.0
        self._feed, self._pace, self._pick = feed, pace, pick

    def answer(self, *, last_resort: bool) -> Metrics | Failure:
        line, self.age_seconds = self._feed.latest(self._pace)
        return line if isinstance(line, Failure) else self._pick(line)


def _understand(text: bytes | None) -> macmon.MacmonLine | Failure:
    try:
        return macmon.parse(text) if text else _SILENT
    except Unavailable as error:
        return Failure.of(error)


_feeds: dict[tuple[int, str], MacmonFeed] = {}


def shared_feed(program: str) -> MacmonFeed:
    """One for each process, so that its health carries over from one snapshot to the next."""
    return _feeds.setdefault((os.getpid(), program), MacmonFeed(program))
