"""The FIFO that carries marks from a job to its recorder.

A message is `kind pid time dropped value`, closed by a NUL. It is short enough for one write to
be atomic on every system, so any number of processes can share the FIFO.
"""

import contextlib
import errno
import os
import stat
import time

VARIABLE = "RUNVITALS_MARKS"  # the FIFOs of all recordings in progress, joined like PATH
STEP, PHASE, RAISED, CLEARED_PEAK = b"step", b"phase", b"raised", b"peak"
ALLOCATION, RANK, WAITED = b"allocation", b"rank", b"waited"
VALUE_BYTES = 400

_CAPACITY_BYTES = 1 << 20
_PREFIX = "runvitals-"
_GRACE_SECONDS = 60  # between making a FIFO and opening it


class Channel:
    """While it is open here, marks wait in it for the recorder."""

    def __init__(self, path: str) -> None:
        import fcntl

        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, _CAPACITY_BYTES)

    @classmethod
    def create(cls) -> "Channel | None":
        """None if no folder will take one."""
        # Memory first: a mark must never wait for a network filesystem.
        for folder in ("/dev/shm", "/tmp", os.environ.get("TMPDIR", "")):
            path = os.path.join(folder, _PREFIX + os.urandom(8).hex())
            if os.path.isabs(path) and os.pathsep not in path:
                with contextlib.suppress(OSError):
                    os.mkfifo(path, 0o600)
                    return cls(path)
        return None

    def announced(self, others: str | None) -> str:
        """The value of VARIABLE that adds this channel to those of outer recordings."""
        return f"{others}{os.pathsep}{self.path}" if others else self.path

    def close(self) -> None:
        os.close(self.descriptor)
        with contextlib.suppress(OSError):
            os.unlink(self.path)


def remove_abandoned(folder: str = "/dev/shm") -> None:
    """Remove the FIFOs that SIGKILL left behind: this user's, not new, and held by nobody."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if entry.name.startswith(_PREFIX) and _is_abandoned(entry.path):
                    os.unlink(entry.path)


def _is_abandoned(path: str) -> bool:
    status = os.lstat(path)
    is_ours = stat.S_ISFIFO(status.st_mode) and status.st_uid == os.geteuid()
    if not is_ours or time.time() - status.st_mtime < _GRACE_SECONDS:
        return False
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.ENXIO  # it has no reader
    return False
