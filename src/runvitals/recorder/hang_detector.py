"""Decides when to take a job's stacks, which of them to save, and when to warn of a hang.

Each stage costs more than the one before, and a working job rarely gets past the first two: the
sample's counters, then its threads' counters in /proc, and only then their stacks.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from runvitals.analysis.hang import Verdict, judge
from runvitals.analysis.stack_groups import Member, place_of
from runvitals.analysis.standing import Standing, key_thread
from runvitals.core.stacks import ProcessStacks
from runvitals.recorder.progress import BUSY_CORES
from runvitals.recording.diagnostics import Resumed, Stacks
from runvitals.recording.format import Record
from runvitals.recording.rollup import Life
from runvitals.sampling.activity import Activities
from runvitals.sources.processes import Reading

_FIRST_LOOK_SECONDS, _FIRST_LOOK_SECONDS_WITH_STEPS = 14, 9
_CONFIRMING_SECONDS, _LONGEST_BACKOFF_SECONDS = 9, 1800
_COMPUTING_SECONDS = 25  # before the first look at a thread that computes without a pause
_BUSY_SECONDS = 100  # without a step, before the one look at a job that is otherwise working
_BACKOFF, _TIMES_THE_LONGEST = 4, 3
# A job that is idle for a week, or keeps stopping and starting, stays within these.
_LOOKS, _SECONDS_FOR_A_LOOK = 30, 120
_SAVES, _SECONDS_FOR_A_SAVE = 20, 3600
_SETTLED_SECONDS, _PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 60, 9, 24
_BURSTS = 2
_PLACES_REMEMBERED = 256
_HELD = ("blocked", "spinning", "computing")


class Moment(NamedTuple):
    """The job at one check. Times count from the start of the recording."""

    t: float
    previous_t: float
    processes: Sequence[Reading]
    busy: Sequence[int] | None  # None if its counters show progress
    worked_seconds: float = 0.0
    exited: Sequence[Life] = ()
    last_step_t: float | None = None
    longest_step_seconds: float = 0.0


class _Standstill:
    def __init__(self, since: float) -> None:
        self.since = since
        self.looked_t: float | None = None
        self.look_due = math.inf
        self.verdict: str | None = None
        self.held: set[int] = set()  # the main threads that stood still at the last look
        self.places: dict[int, tuple[object, float]] = {}  # of each process, and since when
        self.watched: dict[int, tuple[int, str]] = {}  # the verdict rests on these threads
        self.is_held = False  # every process that holds the job up has a thread in `watched`
        self.bursts = 0  # checks in a row whose counters have shown progress
        self.saved: tuple[object, float] | None = None  # where it was stuck, and since when


class HangDetector:
    """For one thread at a time."""

    def __init__(
        self,
        take: Callable[[Sequence[Reading]], list[ProcessStacks]],
        save: Callable[[Record], None],
        warn: Callable[[Verdict], None],
        activities: Activities,
    ) -> None:
        self._take, self._save, self._warn, self._activities = take, save, warn, activities
        self._standstill: _Standstill | None = None
        self._computing_seconds: float = _COMPUTING_SECONDS
        self._longest_waits: dict[object, float] = {}  # that ended, by where the job stood
        self._looks = self._saves = 0
        self._busy: Sequence[int] | None = None
        self._busy_since = self._checked_t = 0.0
        self._overdue_step_t: float | None = None

    def has_work(self, moment: Moment) -> bool:
        """Where the counters have long said the same, most checks are skipped."""
        if self._is_step_overdue(moment):
            return True
        if moment.busy != self._busy:
            self._busy, self._busy_since = moment.busy, moment.t
        if moment.busy is None:
            return self._standstill is not None
        standstill = self._standstill
        is_due = standstill and standstill.verdict == "stuck" and moment.t >= standstill.look_due
        is_settled = moment.t - self._busy_since > _SETTLED_SECONDS and not is_due
        is_waiting = standstill and standstill.verdict == "waiting"
        pause = _LONG_PAUSE_SECONDS if is_waiting or moment.busy else _PAUSE_SECONDS
        return not is_settled or moment.t - self._checked_t >= pause

    def check(self, moment: Moment) -> None:
        self._checked_t = moment.t
        if moment.busy is None or self._is_working(moment):
            if self._standstill and self._is_only_a_burst(self._standstill, moment):
                return
            self._resume(moment.t)
            if self._is_step_overdue(moment):
                self._overdue_step_t = moment.last_step_t
                self._save(Stacks(moment.t, "stall", self._take(moment.processes)))
                self._save(Resumed(moment.t))
            return
        if self._standstill and self._has_moved(self._standstill, moment):
            self._resume(moment.t)
        standstill = self._standstill = self._standstill or _Standstill(moment.previous_t)
        standstill.bursts = 0
        self._activities.forget(before=standstill.since)
        is_due = self._is_look_due(standstill, moment)
        if is_due or standstill.looked_t is None:  # so that the first look knows them all
            for process in moment.processes:
                self._update_threads(process.pid, moment)
        if is_due:
            self._look(standstill, moment)

    def _is_only_a_burst(self, standstill: _Standstill, moment: Moment) -> bool:
        """Answering costs each process page faults, and a logger may wake now and then."""
        standstill.bursts += 1
        is_excused = standstill.is_held or standstill.looked_t == moment.previous_t
        is_brief = standstill.bursts <= _BURSTS
        return is_excused and is_brief and not self._has_moved(standstill, moment)

    def _is_working(self, moment: Moment) -> bool:
        """Whether a process that uses CPU has a thread that works, and sleeps in between."""
        busy = [each for each in moment.processes if each.pid in (moment.busy or ())]
        for process in busy:
            main = self._activities.update(process.pid, process.pid, moment.t, moment.previous_t)
            if main is None or (main.kind == "working" and main.cores > BUSY_CORES / 2):
                return True
        # A process on a GPU is left out, since NCCL's threads poll even while it hangs.
        for process in (each for each in busy if not each.device_memory_bytes):
            threads = map(self._activities.get, self._update_threads(process.pid, moment))
            if sum(each.cores for each in threads if each and each.kind == "working") > BUSY_CORES:
                return True
        for process in moment.processes:
            self._activities.update(process.pid, process.pid, moment.t, moment.previous_t)
        return False

    def _update_threads(self, pid: int, moment: Moment) -> list[int]:
        threads = self._activities.threads_of(pid)
        for thread in threads:
            self._activities.update(pid, thread, moment.t, moment.previous_t)
        return threads

    def _has_moved(self, standstill: _Standstill, moment: Moment) -> bool:
        for thread, (pid, kind) in standstill.watched.items():
            activity = self._activities.update(pid, thread, moment.t, moment.previous_t)
            if activity is None or activity.kind != kind:
                return True
        return False

    def _is_look_due(self, standstill: _Standstill, moment: Moment) -> bool:
        if self._looks >= _LOOKS + moment.t / _SECONDS_FOR_A_LOOK:
            return False
        first: float = _FIRST_LOOK_SECONDS
        if moment.last_step_t is not None and moment.longest_step_seconds:
            usual = _TIMES_THE_LONGEST * moment.longest_step_seconds
            first = min(max(_FIRST_LOOK_SECONDS_WITH_STEPS, usual), 2 * _FIRST_LOOK_SECONDS)
        if moment.t - standstill.since < first:
            return False
        computing = self._computing_for(moment)
        if computing and not standstill.watched and min(computing) < self._computing_seconds:
            return False
        if standstill.looked_t is None or moment.t >= standstill.look_due:
            return True
        return not self._held_threads(moment, first) <= standstill.held

    def _computing_for(self, moment: Moment) -> list[float]:
        """The seconds for which each thread that computes without a pause has done so."""
        threads = (each for pid in moment.busy or () for each in self._activities.threads_of(pid))
        activities = filter(None, map(self._activities.get, threads))
        return [moment.t - each.since for each in activities if each.kind == "computing"]

    def _held_threads(self, moment: Moment, seconds: float) -> set[int]:
        """The main threads that have been blocked or spinning for so long."""
        activities = {each.pid: self._activities.get(each.pid) for each in moment.processes}
        return {
            pid
            for pid, each in activities.items()
            if each and each.kind in ("blocked", "spinning") and moment.t - each.since >= seconds
        }

    def _look(self, standstill: _Standstill, moment: Moment) -> None:
        self._looks += 1
        processes = self._take(moment.processes)
        for process in processes:
            self._add_activities(standstill, process, moment.t)
        members = [Member("", process) for process in processes]
        verdict = judge(members, moment.exited, moment.worked_seconds)
        suspects = verdict.odd or [each for each in verdict.groups if each.ranks] or verdict.groups
        place = verdict.kind, *(place_of(each.process, each.standing) for each in suspects)
        standstill.looked_t, standstill.held = moment.t, self._held_threads(moment, 0)
        standstill.verdict = verdict.kind
        pause = min(_BACKOFF * (moment.t - standstill.since), _LONGEST_BACKOFF_SECONDS)
        standstill.look_due, since, is_hang = moment.t + pause, moment.t - verdict.seconds, False
        if verdict.kind == "stuck":
            usual = _TIMES_THE_LONGEST * self._longest_waits.get(place, 0)
            if verdict.seconds < usual:  # it has got over a wait like this one before
                standstill.look_due = since + usual
                return
            left = verdict.patience_seconds - verdict.seconds
            if is_hang := left <= 0:
                self._warn(verdict)
            else:
                left = left if verdict.seconds else _CONFIRMING_SECONDS
                standstill.look_due = min(standstill.look_due, moment.t + left)
            standstill.watched = _watched(verdict)
            pids = {pid for pid, _ in standstill.watched.values()}
            standstill.is_held = bool(pids) and all(
                each.standing is not Standing.ACTIVE and pids.issuperset(each.pids)
                for each in verdict.odd
            )
        elif self._computing_for(moment):  # it was only working
            longer = _BACKOFF * self._computing_seconds
            self._computing_seconds = min(longer, _LONGEST_BACKOFF_SECONDS)
        saved_place, saved_since = standstill.saved or (None, since)
        is_news = place != saved_place or (verdict.kind == "stuck" and abs(since - saved_since) > 1)
        if is_news and (is_hang or self._saves < _SAVES + moment.t / _SECONDS_FOR_A_SAVE):
            self._saves += 1
            standstill.saved = place, since
            self._save(Stacks(moment.t, "stall", processes))

    def _add_activities(self, standstill: _Standstill, process: ProcessStacks, t: float) -> None:
        """A thread that wakes has stood for as long as looks have found it in the same place."""
        place = place_of(process, Standing.ACTIVE)
        old_place, since = standstill.places.get(process.pid, (None, t))
        if place != old_place:
            since = standstill.since if standstill.looked_t is None else t
        standstill.places[process.pid] = place, since
        for thread in process.threads:
            if (activity := self._activities.get(thread.native_id or 0)) and activity.kind:
                began = since if place == old_place else t
                began = activity.since if activity.kind in _HELD else began
                thread.activity, thread.activity_seconds = activity.kind, round(t - began, 1)

    def _resume(self, t: float) -> None:
        standstill, self._standstill = self._standstill, None
        if standstill and standstill.saved:
            place, since = standstill.saved
            if len(self._longest_waits) < _PLACES_REMEMBERED:
                self._longest_waits[place] = max(self._longest_waits.get(place, 0), t - since)
            self._save(Resumed(t))

    def _is_step_overdue(self, moment: Moment) -> bool:
        step_t, longest = moment.last_step_t, moment.longest_step_seconds
        if step_t is None or step_t == self._overdue_step_t or not longest:
            return False
        return moment.t - step_t >= max(_BUSY_SECONDS, _TIMES_THE_LONGEST * longest)


def _watched(verdict: Verdict) -> dict[int, tuple[int, str]]:
    groups = [each for each in verdict.groups if each.is_odd or each.standing > Standing.UNKNOWN]
    # A Python loop that computes wakes whenever it is asked for its stack.
    groups = [each for each in groups if each.standing is not Standing.ACTIVE]
    processes = (member.process for each in groups for member in each.members)
    threads = ((process.pid, key_thread(process)) for process in processes)
    return {
        thread.native_id: (pid, thread.activity)
        for pid, thread in threads
        if thread and thread.native_id and thread.activity and thread.activity in _HELD
    }
