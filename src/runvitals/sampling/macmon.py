"""Keeps macmon running, and offers its newest line as a link for several chains."""

import os
import threading
import time

from runvitals.core.snapshot import Metrics, Origin
from runvitals.core.threads import start_thread
from runvitals.sampling.chain import Chain, Failure, Health, Link
from runvitals.sampling.poller import HANG_SECONDS, HANGS, NO_THREAD, PENDING, Pace
from runvitals.sources.apple import macmon
from runvitals.sources.apple.gpu import APPLE, blank_card
from runvitals.sources.apple.system import is_apple_silicon
from runvitals.sources.devices import Card
from runvitals.sources.errors import Unavailable
from runvitals.sources.helper import Helper

_FRESH_SECONDS = 1.25  # it prints twice a second
_RESTART_SECONDS, _FIRST_LINE_SECONDS = 5, 30  # without a sound line
_IDLE_SECONDS = 10  # after the last one-off reading
_SILENT = Failure("it has fallen silent")
_OF_THE_GPU = (
    "utilisation_ratio",
    "scaled_utilisation_ratio",
    "power_watts",
    "temperature_celsius",
)

# One for each process and program, so that its health carries over from snapshot to snapshot.
_feeds: dict[tuple[int, str], "MacmonFeed"] = {}


class Macmon:
    """One sampler's use of the feed."""

    def __init__(self, program: str, pace: Pace) -> None:
        self._feed = _feeds.setdefault((os.getpid(), program), MacmonFeed(program))
        self._pace = pace
        self._gpu_load = Chain("devices.apple.load", {"macmon": self.link("gpu")}, quiet=True)
        self._has_a_gpu = False

    def ask(self) -> None:
        self._feed.ask(self._pace)

    def link(self, part: str) -> Link[Metrics]:
        return MacmonLink(self._feed, self._pace, part)

    def add_gpu_load(self, cards: list[Card], origins: dict[str, Origin]) -> None:
        load = self._gpu_load.read()
        origins[self._gpu_load.topic] = self._gpu_load.origin()
        self._has_a_gpu |= load is not None or is_apple_silicon()
        if not self._has_a_gpu:
            return
        if not (card := next((card for card in cards if card.kind == "mps"), None)):
            cards.append(card := blank_card())
            card.reasons["memory.limit_bytes"] = origins[APPLE.topic].skipped[0].reason
        card.metrics |= load or {}
        if failure := self._gpu_load.failure():
            card.reasons |= dict.fromkeys(_OF_THE_GPU, failure)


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

    def __init__(self, feed: MacmonFeed, pace: Pace, part: str) -> None:
        self.health = feed.health
        self.age_seconds = 0.0
        self._feed, self._pace, self._part = feed, pace, part

    def answer(self, *, last_resort: bool) -> Metrics | Failure:
        line, self.age_seconds = self._feed.latest(self._pace)
        return line if isinstance(line, Failure) else getattr(line, self._part)


def _understand(text: bytes | None) -> macmon.MacmonLine | Failure:
    try:
        return macmon.parse(text) if text else _SILENT
    except Unavailable as error:
        return Failure.of(error)
