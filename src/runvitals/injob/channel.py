"""The FIFO that carries events from a job to its recorder.

A message is `kind:serial:index:count pid time dropped piece`, closed by a NUL. An event's fields
are JSON, cut into `count` pieces so that each message is one atomic write, and any number of
processes and threads can share the FIFO. `dropped` counts the sender's events lost since its last.

Job and recorder may be different versions. 0.1 knows only `kind pid time dropped values`, the plain
form, so every recorder reads that too, and a job writes it to a FIFO whose name lacks SUFFIX.
"""

import contextlib
import errno
import os
import stat
import time

from runvitals.injob.probe import folder as probe_folder

VARIABLE = "RUNVITALS_MARKS"  # the FIFOs of all recordings in progress, joined like PATH
SUFFIX = ".2"
EVENT_BYTES = 64 << 10  # the most that an event's fields may take as JSON
PLAIN_FIELDS = {
    "step": ["step"],
    "phase": ["name"],
    "raised": ["phase"],
    "waited": ["seconds", "of_seconds"],
    "rank": ["rank"],
    "peak": ["rss_bytes"],
    "allocation": ["allocation"],
}

_CAPACITY_BYTES = 1 << 20
_PREFIX = "runvitals-"
_GRACE_SECONDS = 60  # between making a FIFO and opening it


class Channel:
    """An open FIFO. Events wait in it for as long as some process holds it open."""

    def __init__(self, path: str) -> None:
        import fcntl

        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, _CAPACITY_BYTES)

    @classmethod
    def create(cls, *, probe: bool = False) -> "Channel | None":
        """None if no folder allows a FIFO."""
        # /dev/shm comes first: the job must never wait for a network filesystem.
        for folder in ("/dev/shm", "/tmp", os.environ.get("TMPDIR", "")):
            path = os.path.join(folder, _PREFIX + os.urandom(8).hex() + SUFFIX)
            if os.path.isabs(path) and os.pathsep not in path:
                with contextlib.suppress(OSError):
                    os.mkfifo(path, 0o600)
                    if probe:
                        os.mkdir(path + probe_folder.SUFFIX, 0o700)
                    return cls(path)
        return None

    def probe_folders(self) -> list[str]:
        """Where the probes of this recording's job are, which may be with an outer recording."""
        return probe_folder.folders_of(self.announced(os.environ.get(VARIABLE)))

    def announced(self, others: str | None) -> str:
        """The value of VARIABLE that adds this channel to those of outer recordings."""
        return f"{others}{os.pathsep}{self.path}" if others else self.path

    def close(self) -> None:
        os.close(self.descriptor)
        _remove(self.path)


def _remove(path: str) -> None:
    """A FIFO, and the probes' folder beside it."""
    with contextlib.suppress(OSError):
        os.unlink(path)
    folder = path + probe_folder.SUFFIX
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, name))
        os.rmdir(folder)


def remove_abandoned(folder: str = "/dev/shm") -> None:
    """Remove the FIFOs that SIGKILL left behind: this user's, not new, and held by nobody.

    A probes' folder can outlast its FIFO: an older release removes only that, and a process that
    outlives the job can add a file to the folder as it is being emptied.
    """
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                path = entry.path.removesuffix(probe_folder.SUFFIX)
                if entry.name.startswith(_PREFIX) and _is_abandoned(path):
                    _remove(path)


def _is_abandoned(path: str) -> bool:
    if not os.path.lexists(path):
        return probe_folder.is_private(path + probe_folder.SUFFIX)
    status = os.lstat(path)
    is_ours = stat.S_ISFIFO(status.st_mode) and status.st_uid == os.geteuid()
    if not is_ours or time.time() - status.st_mtime < _GRACE_SECONDS:
        return False
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.ENXIO  # it has no reader
    return False
