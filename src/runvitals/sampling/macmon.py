"""Keeps macmon running, and offers its newest line as a link for several chains."""

import os
import threading
import time
from functools import partial

from runvitals.core.snapshot import Metrics, Origin
from runvitals.core.threads import start_thread
from runvitals.sampling.chain import Chain, Failure, Health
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

# One for each process and program, so that its health carries over from snapshot to snapshot.
_runners: dict[tuple[int, str], "_Runner"] = {}


class Macmon:
    """One sampler's links to macmon."""

    def __init__(self, program: str, pace: Pace) -> None:
        runner = _runners.setdefault((os.getpid(), program), _Runner(program))
        self.ask = partial(runner.ask, pace)
        self.memory, self.chip, gpu = (_Part(runner, pace, name) for name in macmon.Output._fields)
        self._gpu_load = Chain("devices.apple.load", {"macmon": gpu}, quiet=True)
        self._has_a_gpu = False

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
            card.reasons |= dict.fromkeys(macmon.gpu_figures({}), failure)


class _Runner:
    """Runs macmon from a thread, and keeps its newest line."""

    def __init__(self, program: str) -> None:
        self.health = Health()
        self._program = program
        self.latest: tuple[macmon.Output | Failure, float] = PENDING, 0.0
        self._lock = threading.Lock()
        self._is_running = False
        self.started_at = self._wanted_until = 0.0
        self.has_output = threading.Event()

    def ask(self, pace: Pace) -> None:
        """Start macmon, unless it is running or its pause is not over."""
        with self._lock:
            now = time.monotonic()
            until = float("inf") if pace.is_repeated else now + _IDLE_SECONDS
            self._wanted_until = max(self._wanted_until, until)
            if self._is_running or not self.health.is_due():
                return
            self._is_running, self.started_at = True, now
            if not self.health.last_failure:  # on trial, its first line is not worth waiting for
                self.latest = PENDING, now
                self.has_output.clear()
        try:
            start_thread("runvitals-macmon", self._run)
        except RuntimeError:
            self._stopped(NO_THREAD)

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
        outcome: macmon.Output | Failure = HANGS
        while time.monotonic() < self._wanted_until:
            try:
                text = helper.next_line(_FRESH_SECONDS)
            except Unavailable:
                if helper.was_ended:
                    return
                raise
            if text or outcome is not HANGS:
                self._publish(outcome := _parsed(text))
            if not isinstance(outcome, Failure):
                give_up_at = time.monotonic() + _RESTART_SECONDS
            elif time.monotonic() >= give_up_at:
                raise Unavailable(outcome.reason)
            time.sleep(0.02)  # however fast it prints, we read little

    def _publish(self, outcome: macmon.Output | Failure) -> None:
        if isinstance(outcome, Failure):
            self.health.failed(outcome)
        else:
            self.health.answered()
        self.latest = outcome, time.monotonic()
        self.has_output.set()

    def _stopped(self, failure: Failure | None) -> None:
        with self._lock:
            if failure:
                self._publish(failure)
                self.health.back_off()
            self._is_running = False


class _Part:
    """A link that gives one group of metrics from macmon's newest line."""

    def __init__(self, runner: _Runner, pace: Pace, part: str) -> None:
        self.health = runner.health
        self.age_seconds = 0.0
        self._runner, self._pace, self._part = runner, pace, part

    def answer(self, *, last_resort: bool) -> Metrics | Failure:
        runner, pace = self._runner, self._pace
        if not pace.is_repeated:
            runner.has_output.wait(runner.started_at + pace.patience_seconds - time.monotonic())
        line, as_of = runner.latest
        self.age_seconds = time.monotonic() - as_of
        if line is PENDING and self.age_seconds >= HANG_SECONDS:
            return HANGS
        if isinstance(line, Failure):
            return line
        return getattr(line, self._part) if self.age_seconds <= _FRESH_SECONDS else PENDING


def _parsed(text: bytes | None) -> macmon.Output | Failure:
    try:
        return macmon.parse(text) if text else _SILENT
    except Unavailable as error:
        return Failure.of(error)
