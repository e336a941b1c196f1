"""The limit that will really refuse the job a thread, and the room left under it."""

import contextlib
import time

import msgspec

from runvitals.core.codes import LimitSource
from runvitals.core.snapshot import Origin, known
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.linux import tasks
from runvitals.sources.linux.process import read_limits

_RECOUNT_SECONDS, _PAUSE_PER_COST = 10, 2000
_FAR = 10  # a limit this many times the host's tasks is not worth a count of the user's


class _Limit(msgspec.Struct, frozen=True):
    tasks: float
    used: float | None
    source: str
    code: LimitSource

    @property
    def room(self) -> float:
        return max(0, self.tasks - (self.used or 0))


class ThreadLimit:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._rlimit: int | None = None
        self._binds = False
        self._others: float | None = None  # the user's tasks outside the job, when last counted
        self._recount_at = 0.0
        self._has_seen_the_job = False

    def add_to(self, sample: Sample) -> None:
        metrics, counts = sample.metrics, [each.threads for each in sample.processes]
        if own := sum(filter(None, counts)):
            metrics["job.threads.used_tasks"] = own
        elif self._has_seen_the_job:  # its `ulimit` is gone, and a looser limit would stand in
            return
        self._has_seen_the_job = bool(own)
        limits: list[_Limit] = []
        with contextlib.suppress(OSError):
            limits += filter(None, [self._of_the_user(sample, own)])
        if (most := metrics.get("cgroup.pids.limit_tasks")) is not None:
            used = metrics["cgroup.pids.used_tasks"]
            limits.append(_Limit(most, used, "cgroup pids.max", LimitSource.CGROUP))
        if limit := min(limits, key=lambda each: each.room, default=None):
            room = None if limit.used is None else limit.room
            metrics["job.threads.limit_tasks"] = limit.tasks
            metrics |= known({"job.threads.headroom_tasks": room})
            sample.sources["job.threads.limit"] = Origin(limit.source, 0.0, [], code=limit.code)

    def _of_the_user(self, sample: Sample, own: int) -> _Limit | None:
        """Each process has an RLIMIT_NPROC of its own. That of the one with most threads counts."""
        files, folder = self._sources.files, self._sources.folder
        if not files.are_in_use:
            return None
        if largest := max(sample.processes, key=lambda each: each.threads or 0, default=None):
            rlimit = self._rlimit if largest.exiting else largest.tasks_limit
            folder = folder if largest.pid == self._sources.job.pid else f"/proc/{largest.pid}"
        else:
            rlimit = read_limits(files, folder).tasks
        if rlimit is None:
            return None
        if rlimit != self._rlimit or sample.monotonic >= self._recount_at:
            started, self._rlimit = time.thread_time(), rlimit
            user = tasks.read_bound_user(files, folder)
            used = None if user is None else self._count(user, rlimit)
            self._binds, self._others = user is not None, used and max(0, used - own)
            cost = time.thread_time() - started
            self._recount_at = sample.monotonic + max(_RECOUNT_SECONDS, cost * _PAUSE_PER_COST)
        total = None if self._others is None else self._others + own
        return _Limit(rlimit, total, "ulimit -u", LimitSource.ULIMIT) if self._binds else None

    def _count(self, user: int, rlimit: int) -> int | None:
        files = self._sources.files
        if (on_host := tasks.count_host_tasks(files)) and on_host * _FAR < rlimit:
            return on_host
        return tasks.count_user_tasks(files, user) or None
