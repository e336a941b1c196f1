"""Reads a subject on a thread, so that neither a slow source nor a hung one holds up the keys."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from runvitals.cluster.state import stale_after
from runvitals.core.errors import CannotDo, InputError, reason_for
from runvitals.core.threads import start_thread
from runvitals.views.top.scene import Scene, Subject


class News(NamedTuple):
    scene: Scene
    monotonic: float
    patience_seconds: float  # for the next
    trouble: str = ""  # why the reading after it failed

    def at(self, monotonic: float) -> Scene:
        """The scene with the ages of that time, and marked if it is out of date."""
        scene, waited = self.scene, monotonic - self.monotonic
        is_stale = bool(self.trouble) or waited > self.patience_seconds
        places = [
            place._replace(
                status="stale" if is_stale and place.is_current else place.status,
                age_seconds=None if place.age_seconds is None else place.age_seconds + waited,
            )
            for place in scene.places
        ]
        trouble = (self.trouble or "the next reading is late") * is_stale
        return scene._replace(places=places, trouble=trouble)


class Feed:
    def __init__(self, subject: Subject) -> None:
        self.news: News | None = None
        self.error: Exception | None = None  # of the first reading, after which there is no other
        self._subject = subject
        self._is_over = threading.Event()

    def start(self, notify: Callable[[], object]) -> None:
        start_thread("runvitals-top", self._run, notify)

    def stop(self) -> None:
        self._is_over.set()

    def _run(self, notify: Callable[[], object]) -> None:
        interval, pause = self._subject.interval_seconds, 0.0
        while not self.error and not self._is_over.wait(pause):
            started = time.monotonic()
            try:
                scene = self._subject.read()
                now = time.monotonic()
                self.news = News(scene, now, stale_after(interval) + now - started)
            except Exception as error:
                is_plain = isinstance(error, InputError | CannotDo)
                if self.news:
                    trouble = str(error) if is_plain else reason_for(error)
                    self.news = self.news._replace(trouble=trouble)
                else:
                    self.error = error
            notify()
            pause = max(interval / 4, started + interval - time.monotonic())
