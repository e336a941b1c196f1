"""What each thread has been doing between readings, and since when."""

from typing import NamedTuple

import msgspec

from runvitals.sources.linux.activity import Counters, read_counters, read_stack_checksum
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import read_cpu_clock

_POLLING_CORES = 0.02


class Activity(NamedTuple):
    kind: str | None  # as in `ThreadStack.activity`; None until it has been read twice
    since: float
    cores: float = 0.0


class _Followed(msgspec.Struct):
    monotonic: float
    counters: Counters
    checksum: int | None
    activity: Activity
    clock: int | None  # of its process


class Activities:
    def __init__(self) -> None:
        self._files = Files()
        self._followed: dict[int, _Followed] = {}
        self._forgotten: dict[int, _Followed] = {}  # kept only to spare reading their counters
        self._threads: dict[int, tuple[int | None, list[int]]] = {}  # with the process's clock

    def get(self, thread: int) -> Activity | None:
        return followed.activity if (followed := self._followed.get(thread)) else None

    def threads_of(self, pid: int) -> list[int]:
        """A process that has not run has the same ones."""
        clock, (before, threads) = read_cpu_clock(pid), self._threads.get(pid, (None, []))
        if not clock or clock != before:
            threads = self._files.numbered(f"/proc/{pid}/task")
            self._threads[pid] = clock, threads
        return threads

    def update(self, pid: int, thread: int, now: float, since: float) -> Activity | None:
        """`since` is when the state of a thread that is new to us is taken to have begun."""
        before = self._followed.pop(thread, None)
        clock = read_cpu_clock(pid)
        last = before or self._forgotten.pop(thread, None)
        is_asleep = last and clock and clock == last.clock and not last.counters.is_running
        if before and is_asleep and before.activity.kind == "blocked":  # as most are
            before.monotonic, self._followed[thread] = max(now, before.monotonic), before
            return before.activity
        known = last.counters if last and is_asleep else None
        if (counters := known or read_counters(self._files, pid, thread)) is None:
            return None
        checksum, activity = None, Activity(None, since)
        if before and now <= before.monotonic:
            counters, checksum, activity, clock = msgspec.structs.astuple(before)[1:]
        elif before:
            cores = (counters.cpu_seconds - before.counters.cpu_seconds) / (now - before.monotonic)
            if counters.wakeups != before.counters.wakeups:
                is_mute = counters.moved_bytes == before.counters.moved_bytes
                kind = "polling" if is_mute and cores < _POLLING_CORES else "working"
            elif not counters.is_running and not cores:
                kind = "blocked"
            else:
                checksum = read_stack_checksum(self._files, pid, thread)
                is_new = before.activity.kind not in ("spinning", "computing")
                is_frozen = checksum is not None and (is_new or checksum == before.checksum)
                kind = "spinning" if is_frozen else "computing"
            goes_on = before.activity.kind in (None, kind)
            activity = Activity(kind, before.activity.since if goes_on else before.monotonic, cores)
        self._followed[thread] = _Followed(now, counters, checksum, activity, clock)
        return activity

    def forget(self, before: float) -> None:
        """The threads that have not been read since then."""
        if old := [thread for thread, each in self._followed.items() if each.monotonic < before]:
            self._forgotten = {thread: self._followed.pop(thread) for thread in old}
        known = self._followed.keys() | self._forgotten.keys()
        self._threads = {pid: each for pid, each in self._threads.items() if pid in known}
