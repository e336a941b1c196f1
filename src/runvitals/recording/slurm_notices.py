"""Finds the line with which Slurm ended a job, in the job's output file."""

import contextlib
import datetime
import functools
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runvitals.core.patterns import lazy_pattern
from runvitals.core.tails import open_regular, read_tail
from runvitals.core.threads import start_thread
from runvitals.recording.stops import SlurmNotice, SlurmOutput, StopRecord
from runvitals.recording.stream import Stream

_TAIL_BYTES = 1 << 20
_WAIT_SECONDS = 2  # the file may be on a filesystem that does not answer
_SKEW_SECONDS = 2  # the line may come from another node
_UNSAMPLED_SECONDS = 60  # a starved recorder's last sample may be this long before its death
_KILL_WAIT_SECONDS = 900  # at most; a line that seems older was read in the wrong time zone
_QUIET_SECONDS = 3
_JUST_BEFORE_BYTES = 16 << 10  # between a complaint about memory and the kill
_CANCELLED = lazy_pattern(
    rb"\*\*\* (?:JOB|STEP) (?P<job>\d{1,12})(?:\.(?P<step>\w{1,20})(?:\+\d{1,6})?)? ON [\w.-]{1,99}"
    rb" CANCELLED AT (?P<at>[ -)+-~]{1,40}?)(?: DUE (?:TO|to) (?P<why>[A-Za-z, ]{1,80}))? \*\*\*"
)
_OVER_MEMORY = lazy_pattern(
    rb"Step(?:Id=| )(?P<job>\d{1,12})\.(?P<step>\w{1,20})(?:\+\d{1,6})? exceeded memory limit "
    rb"\((?P<counted>\d{1,18}) > (?P<limit>\d{1,18})\), being killed"
)
_JOB_OVER_MEMORY = lazy_pattern(rb"(?:error|srun): (Exceeded job memory limit)")
_REASONS = {
    b"TIME LIMIT": "time_limit",
    b"PREEMPTION": "preemption",
    b"JOB REQUEUE": "requeue",
    b"NODE FAILURE": "node_failure",
    b"TASK FAILURE": "task_failure",
}
_VAGUE = ("cancelled", "step_cancelled")  # reasons that name no cause; the second tells least
_readers: dict[str, threading.Thread] = {}  # the latest, by path


class Dated(NamedTuple):
    notice: SlurmNotice
    local_time: datetime.datetime | None  # None if the site has changed the format

    def was_got_over(self, started: float, now: float) -> bool:
        """Whether the job outlived it. Slurm writes "CANCELLED" for any SIGTERM that it sends.

        A line that seems older than the job is in another time zone, so its age is unknown.
        """
        written = self.local_time.timestamp() if self.local_time else now
        return self.notice.reason in _VAGUE and started - 1 <= written < now - _KILL_WAIT_SECONDS


def parse_notices(text: bytes, job: str, step: str | None) -> Iterator[Dated]:
    """The notices for the whole job, and for this step of it."""
    own = job.encode(), (step or "batch").encode()
    previous_end = 0
    for found in _CANCELLED.finditer(text):
        if found["job"] != own[0] or found["step"] not in (None, own[1]):
            continue
        why = (found["why"] or b"").partition(b",")[0]
        notice = SlurmNotice(_REASONS.get(why, _VAGUE[bool(found["step"])]), found[0].decode())
        before = text[max(previous_end, found.start() - _JUST_BEFORE_BYTES) : found.start()]
        if notice.reason in _VAGUE:
            notice = _over_memory(before, own, is_of_the_job=not found["step"]) or notice
        previous_end = found.end()
        yield Dated(notice, _local_time(found["at"].decode()))


def most_telling(notices: Iterable[SlurmNotice]) -> SlurmNotice | None:
    """The first that gives a reason, since a step is also just cancelled when its job ends."""
    return min(
        notices, key=lambda n: n.reason in _VAGUE and 1 + _VAGUE.index(n.reason), default=None
    )


def read_output(path: str, start: int = 0) -> bytes:
    """The end of what follows `start`. Empty unless it is a regular file that can be read."""
    with contextlib.suppress(OSError, ValueError), open(open_regular(path), "rb") as file:
        return read_tail(file.fileno(), start, _TAIL_BYTES).content
    return b""


def add_missed_notice(stream: Stream) -> None:
    """Reads Slurm's line into the roll-up, in case the recorder was killed before it could."""
    rollup, output = stream.rollup, stream.rollup.slurm_output
    is_quiet = time.time() - stream.end_time > stream.header.interval_seconds + _QUIET_SECONDS
    is_over = rollup.end is not None or stream.recorder_alive is False or is_quiet
    # If it left by itself, the line is of an earlier command or a later one, such as `|| scancel`.
    if output is None or stream.recorder_alive or not is_over or stream.has_left_by_itself:
        return
    # The lines of a requeued job's attempts differ only in their times.
    unseen_seconds = 0 if rollup.end else stream.header.interval_seconds + _UNSAMPLED_SECONDS
    last_t = stream.duration_seconds + unseen_seconds + _SKEW_SECONDS
    first_t = max(0, stream.duration_seconds - _KILL_WAIT_SECONDS)
    stops = [
        StopRecord(t, notice=notice)
        for notice, local_time in _notices_in(output)
        for t in (each - stream.header.time for each in _unix_times(local_time, output))
        if first_t <= t <= last_t
    ]
    best = most_telling(each.notice for each in [*rollup.stops, *stops] if each.notice)
    if missed := next((each for each in stops if each.notice is best), None):
        rollup.stops += [missed] * (missed not in rollup.stops)


def _notices_in(output: SlurmOutput) -> list[Dated]:
    """A job's many streams share one reading of the file, and one wait if that hangs."""
    found: list[Dated] = []

    def read() -> None:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(output.path)
            version = status.st_size, status.st_mtime_ns
            found.extend(_parsed(output.path, output.job, output.step, version))

    earlier = _readers.get(output.path)
    if not (earlier and earlier.is_alive()):
        with contextlib.suppress(RuntimeError):
            _readers[output.path] = start_thread("runvitals-output", read)
            _readers[output.path].join(_WAIT_SECONDS)
    return found


@functools.lru_cache(maxsize=16)
def _parsed(path: str, job: str, step: str | None, _version: object) -> list[Dated]:
    return list(parse_notices(read_output(path), job, step))


def _over_memory(
    text: bytes, own: tuple[bytes, bytes], *, is_of_the_job: bool
) -> SlurmNotice | None:
    """OverMemoryKill complains first, and then cancels as `scancel` would."""
    complaints = [each for each in _OVER_MEMORY.finditer(text) if each["job"] == own[0]]
    for found in complaints:
        if found["step"] == own[1] or (is_of_the_job and found["step"] == b"batch"):
            return SlurmNotice(
                "memory", found[0].decode(), int(found["counted"]), int(found["limit"])
            )
    of_the_job = None if complaints else _JOB_OVER_MEMORY.search(text)
    return SlurmNotice("memory", of_the_job[1].decode()) if of_the_job else None


def _local_time(text: str) -> datetime.datetime | None:
    with contextlib.suppress(ValueError):
        parsed = datetime.datetime.fromisoformat(text)
        return parsed if 1970 < parsed.year < 9000 else None
    return None


def _unix_times(local_time: datetime.datetime | None, output: SlurmOutput) -> list[float]:
    """That time in the recorder's zone and in ours, since a container's may not be the cluster's.

    Each is the end of its second, so that a failure within that second still came first.
    """
    if local_time is None:
        return []
    as_utc = local_time.replace(tzinfo=datetime.timezone.utc).timestamp()
    return [as_utc - output.utc_offset_seconds + 1, local_time.timestamp() + 1]
