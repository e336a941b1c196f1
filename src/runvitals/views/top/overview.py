"""What a bare `top` shows: this machine, and the runs that are live."""

import contextlib
import threading
import time

from runvitals.core.threads import start_thread
from runvitals.recording.load import Recording
from runvitals.recording.search import nearest_home, run_folders
from runvitals.views.listing.cache import cached_runs
from runvitals.views.listing.rows import read_runs
from runvitals.views.listing.table import handle
from runvitals.views.top.model import DataSource, RunRow, ScreenData

_SILENT_SECONDS = 3700  # a live run writes at least once an hour
_PAUSE_PER_COST = 100  # after a search, wait this many times as long as it took
_WAIT_SECONDS, _WAIT_ONCE_SECONDS = 0.2, 60


class OverviewSource:
    """Runs are read on a thread of their own, so a slow disk does not hold up the machine."""

    def __init__(self, machine: DataSource, *, once: bool = False) -> None:
        self.interval_seconds = machine.interval_seconds
        self._machine = machine
        self._wait_seconds = _WAIT_ONCE_SECONDS if once else _WAIT_SECONDS
        self._followed: dict[str, Recording] = {}
        self._seen_live: set[tuple[str, float]] = set()  # these stay, to show how they ended
        self._runs: list[RunRow] = []
        self._searcher: threading.Thread | None = None
        self._due = 0.0

    def read(self) -> ScreenData:
        if time.monotonic() >= self._due and not (self._searcher and self._searcher.is_alive()):
            with contextlib.suppress(RuntimeError):
                self._searcher = start_thread("runvitals-runs", self._search)
                self._searcher.join(self._wait_seconds)
        return self._machine.read()._replace(runs=self._runs)

    def _search(self) -> None:
        started, home, followed, runs = time.thread_time(), nearest_home(), {}, []
        for folder in run_folders(home):
            if time.time() - folder.written_time > _SILENT_SECONDS:
                continue
            if (found := cached_runs(folder)) is None:
                path = folder.path
                followed[path] = self._followed.get(path) or Recording(path, [])
                read = read_runs(folder, followed[path])
                found = [] if isinstance(read, str) else read
            runs += found
        self._seen_live |= {(r.folder, r.start_time) for r in runs if r.outcome.kind == "running"}
        runs = [run for run in runs if (run.folder, run.start_time) in self._seen_live]
        runs.sort(key=lambda run: (run.outcome.kind != "running", -run.start_time))
        self._followed, self._runs = followed, [RunRow(handle(run, home), run) for run in runs]
        self._due = time.monotonic() + min(30, (time.thread_time() - started) * _PAUSE_PER_COST)
