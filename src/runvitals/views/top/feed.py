"""Reads a source on a thread, so that the keys still work while it is slow or hung."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from runvitals.cluster.state import stale_after
from runvitals.core.errors import reason_for
from runvitals.core.threads import start_thread
from runvitals.views.top.model import DataSource, ScreenData


class Update(NamedTuple):
    data: ScreenData
    monotonic: float
    patience_seconds: float  # how long the next reading may take before this one is stale
    trouble: str = ""  # why the reading after it failed

    def at(self, monotonic: float) -> ScreenData:
        """The data with the ages of that time, and marked if it is out of date."""
        data, waited = self.data, monotonic - self.monotonic
        is_stale = bool(self.trouble) or waited > self.patience_seconds
        nodes = [
            node._replace(
                status="stale" if is_stale and node.is_current else node.status,
                age_seconds=None if node.age_seconds is None else node.age_seconds + waited,
            )
            for node in data.nodes
        ]
        trouble = (self.trouble or "the next reading is late") * is_stale
        return data._replace(nodes=nodes, trouble=trouble)


class Feed:
    def __init__(self, source: DataSource) -> None:
        self.latest: Update | None = None
        self.error: Exception | None = None  # set if the first reading fails, which ends the feed
        self.interval_seconds = source.interval_seconds
        self._source = source
        self._is_over = threading.Event()

    def start(self, notify: Callable[[], object]) -> None:
        start_thread("runvitals-top", self._run, notify)

    def stop(self) -> None:
        self._is_over.set()

    def _run(self, notify: Callable[[], object]) -> None:
        interval, pause = self.interval_seconds, 0.0
        while not self.error and not self._is_over.wait(pause):
            started = time.monotonic()
            try:
                data = self._source.read()
                now = time.monotonic()
                self.latest = Update(data, now, stale_after(interval) + now - started)
            except Exception as error:
                if self.latest:
                    self.latest = self.latest._replace(trouble=reason_for(error))
                else:
                    self.error = error
            notify()
            pause = max(interval / 4, started + interval - time.monotonic())
