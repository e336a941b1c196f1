"""Glances: quick looks at a job between samples, for what would be over before the next one."""

import math
import time
from collections.abc import Sequence

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.bounds import within
from runvitals.sampling.changes import Changes
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Reading

SHARE_OF_DESCRIPTORS = 1 / 8
_SHORTEST_SECONDS, _LONGEST_SECONDS, _LONGEST_AT_REST_SECONDS = 0.1, 0.4, 1.0
_STEADY_SECONDS = 120
_PAUSE_PER_AGE = 1 / 300  # glances add up to totals over the run, so a longer run needs fewer
_PAUSE_PER_COST = 300  # on a host that forks a lot, each glance costs more
_GOLDEN_RATIO = 0.618034  # uneven pauses never fall in step with a training loop


class Watcher:
    """Follows one thing between samples. A subclass overrides the methods that it needs."""

    wants_more_glances = False
    prevents_rest = False  # it needs the usual glances even at a steady job
    peeks = False  # whether `extra_pause` and `peek` are called

    def __init__(self, sources: Sources, files: Files, *, from_start: bool) -> None:
        self.sources, self.files, self.from_start = sources, files, from_start
        self.start()

    def start(self) -> None:
        """Set up its own state."""

    def notice(self, newcomers: list[Reading]) -> None:
        """Called with the processes that have just joined the job, if there are any."""

    def glance(self, seconds: float) -> None:
        """Called at each regular glance, which stands for the `seconds` since the one before."""

    def extra_pause(self, now: float, shortest: float, *, is_resting: bool) -> float | None:
        """The pause that it asks for, if `peek` must be called between regular glances too."""
        return None

    def peek(self) -> None:
        """Called at every glance, regular or not."""

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        """Add what it saw since the last sample, and learn from this one what to look at."""


class Glances:
    """Schedules the glances, and calls each watcher."""

    def __init__(
        self, sources: Sources, watchers: Sequence[type[Watcher]], *, from_start: bool
    ) -> None:
        self._sources = sources
        self._files = Files(keep=descriptor_allowance(SHARE_OF_DESCRIPTORS))
        self._watchers = [each(sources, self._files, from_start=from_start) for each in watchers]
        self._peekers = [each for each in self._watchers if each.peeks]
        self.is_resting = False
        self._is_idle = False  # no process ran between the last two samples
        self._haste, self._longest = 1, _LONGEST_SECONDS
        self._changes = Changes("role")
        self._processes: set[ProcessId] = set()
        self._ranks: set[ProcessId] = set()
        self._started = self._changed_at = self._glanced_at = time.monotonic()
        self._turn = self._cost_seconds = self._regular_due = 0.0

    def may_rest(self) -> bool:
        """Whether the job has long had the same processes, and no watcher objects."""
        is_steady = time.monotonic() - self._changed_at >= _STEADY_SECONDS
        return is_steady and not any(each.prevents_rest for each in self._watchers)

    def rest(self) -> None:
        """Glance less often. The caller must watch for new processes, and then call `wake`."""
        self.is_resting = True

    def wake(self) -> None:
        self.is_resting, self._changed_at = False, time.monotonic()

    def pause_seconds(self, seconds_to_sample: float = math.inf) -> float:
        """How long to wait before the next glance."""
        now = time.monotonic()
        least = within(self._cost_seconds * _PAUSE_PER_COST, _SHORTEST_SECONDS, _LONGEST_SECONDS)
        by_age = within((now - self._started) * _PAUSE_PER_AGE, least, _LONGEST_SECONDS)
        if self.is_resting:
            by_age = min((now - self._changed_at) * _PAUSE_PER_AGE, _LONGEST_AT_REST_SECONDS)
        self._longest = max(by_age, _LONGEST_SECONDS)
        pause = regular = by_age / self._haste
        for watcher in self._peekers:
            extra = watcher.extra_pause(now, least / self._haste, is_resting=self.is_resting)
            pause = min(pause, extra or pause)
        self._regular_due = self._glanced_at + regular - pause
        # An idle job has no loop to fall in step with, so the glance can share a sample's wake-up.
        if self.is_resting and self._is_idle and abs(seconds_to_sample - pause) <= pause / 2:
            return seconds_to_sample
        self._turn = (self._turn + _GOLDEN_RATIO) % 1
        return pause * (0.5 + self._turn)

    def glance(self) -> None:
        if self._sources.processes.source != "procfs":
            return
        now, cpu_before = time.monotonic(), time.thread_time()
        if newcomers := self._sources.proc_tree.newcomers():
            self.wake()
            self._changes.forget()
            self._processes.update(process.id for process in newcomers)
            for watcher in self._watchers:
                watcher.notice(newcomers)
        for watcher in self._peekers:
            watcher.peek()
        if newcomers or now >= self._regular_due:
            seconds = self._seconds_since_glance(now)
            for watcher in self._watchers:
                watcher.glance(seconds)
            self._glanced_at = now
        self._cost_seconds += (time.thread_time() - cpu_before - self._cost_seconds) / 10

    def add_to(self, sample: Sample) -> None:
        now = time.monotonic()
        if (changed := self._changes.places(sample.processes)) is None:
            self._follow(sample.processes, now)
        self._is_idle = changed == []
        seconds = self._seconds_since_glance(now)
        for watcher in self._watchers:
            watcher.add_to(sample, seconds)
        self._haste = 3 if any(each.wants_more_glances for each in self._watchers) else 1
        self.is_resting = self.is_resting and self.may_rest()

    def _follow(self, processes: list[Reading], now: float) -> None:
        present = {process.id for process in processes}
        if not self._processes <= present:  # some of the open files are of processes that are gone
            self._files.release_all()
        if present != self._processes:
            self.wake()
        ranks = {process.id for process in processes if process.role == "rank"}
        if not ranks <= self._ranks:  # new ranks are compared from their own start
            self._started = now
        self._processes, self._ranks = present, ranks

    def _seconds_since_glance(self, now: float) -> float:
        return min(now - self._glanced_at, 2 * self._longest)
