"""Asks Slurm for a job's time limit, and shares the answer with the job's other processes here."""

import contextlib
import os
import re
import stat
import time
import zlib
from collections.abc import Iterator
from typing import Annotated

import msgspec

from runvitals.core.errors import reason_for
from runvitals.core.patterns import lazy_pattern
from runvitals.core.text import decode
from runvitals.sources.errors import Unavailable
from runvitals.sources.helper import Helper
from runvitals.sources.launcher import Environment

TIMEOUT_SECONDS = 30

_SHARED_SECONDS = 3600
_OUTPUT_BYTES = 8 << 20  # under an array's own id, every task is listed
_DURATION = lazy_pattern(r"(?:(?:(\d{1,3})-)?(\d\d?):)?(\d\d?):(\d\d)", re.ASCII)
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
_TRY_OF_A_JOB = "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"


class Answer(msgspec.Struct):
    """With neither an end nor a failure, the job has no limit."""

    time: _Seconds
    end_time: _Seconds | None = None
    limit_seconds: _Seconds | None = None
    failure: str | None = None


def ask(environment: Environment, since: float, delay_seconds: float = 0) -> Answer:
    """An answer from no earlier than `since`. The delay comes only before a call to Slurm."""
    with _shared_file(environment) as descriptor:
        with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
            answer = msgspec.json.decode(os.pread(descriptor, 4096, 0), type=Answer)
            if answer.time >= max(since, time.time() - _SHARED_SECONDS):
                return answer
        time.sleep(delay_seconds)
        answer = _call(environment["SLURM_JOB_ID"])
        with contextlib.suppress(OSError):  # a failure too, so that a busy Slurm is left alone
            os.ftruncate(descriptor, os.pwrite(descriptor, msgspec.json.encode(answer), 0))
        return answer


def parse(output: str, job: str, now: float) -> Answer:
    """Of lines with a job's id, the time left and the limit."""
    for words in map(str.split, output.splitlines()):
        if len(words) == 3 and words[0] == job:
            if words[2] == "UNLIMITED":
                return Answer(now)
            if (left := _seconds(words[1])) is None:  # it is INVALID once the limit has passed
                return Answer(now, failure=f"it gives the time left as {words[1][:20]}")
            return Answer(now, round(now + left), _seconds(words[2]))
    return Answer(now, failure="it does not list the job")


def _call(job: str) -> Answer:
    # A user's defaults could filter the job out, or send the question to other clusters.
    withheld = [name for name in os.environ if name.startswith(("SQUEUE_", "SLURM_CLUSTERS"))]
    try:
        with Helper("squeue", "-h", "-j", job, "-o", "%A %L %l", withheld=withheld) as squeue:
            output = squeue.output(TIMEOUT_SECONDS, _OUTPUT_BYTES)
            return parse(decode(output), job, time.time())
    except Unavailable as error:
        return Answer(time.time(), failure=str(error))
    except OSError as error:
        return Answer(time.time(), failure=reason_for(error))


def _seconds(text: str) -> int | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


@contextlib.contextmanager
def _shared_file(environment: Environment) -> Iterator[int]:
    """Locked, so that those who ask at once make one call. It is -1 if none can be had."""
    import fcntl

    folder, prefix = os.environ.get("TMPDIR") or "/tmp", f"runvitals-squeue-{os.geteuid()}-"
    _remove_expired(folder, prefix)
    key = zlib.crc32(ascii([environment.get(name) for name in _TRY_OF_A_JOB]).encode())
    path = os.path.join(folder, f"{prefix}{key:08x}")
    with contextlib.ExitStack() as cleanup:
        descriptor = -1
        with contextlib.suppress(OSError):
            opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            cleanup.callback(os.close, opened)
            status = os.fstat(opened)
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                descriptor = opened
                fcntl.lockf(descriptor, fcntl.LOCK_EX)  # unlike `flock`, no fork inherits it
        yield descriptor


def _remove_expired(folder: str, prefix: str) -> None:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for path in (each.path for each in entries if each.name.startswith(prefix)):
            with contextlib.suppress(OSError):
                if time.time() - os.lstat(path).st_mtime > _SHARED_SECONDS:
                    os.unlink(path)
