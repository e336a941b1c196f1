"""When and how processes end, though they are not our children. It needs Linux 5.3."""

import contextlib
import fcntl
import os
import select
import struct
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from runvitals.core.threads import start_thread
from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import read_stat
from runvitals.sources.presence import open_pidfd
from runvitals.sources.processes import Ending, Reading

_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3
_INFO = struct.Struct("Q52xi")  # which fields are wanted and filled; the status
_STATUS_FIELD = 49


class Exits:
    """A thread of its own waits for them, since a zombie may be gone within milliseconds."""

    def __init__(self, at_most: int, on_ending: Callable[[], None] = lambda: None) -> None:
        """`on_ending` is called on that thread, when there may be something to take."""
        self._room, self._on_ending = at_most, on_ending
        self._followed: dict[int, Reading] = {}  # by pidfd
        self._endings: list[Ending] = []
        self._lock = threading.Lock()
        os.close(open_pidfd(os.getpid()))  # raises where there are no pidfds
        self._ready = select.epoll()
        start_thread("runvitals-exits", self._run)

    def follow(self, process: Reading) -> None:
        with self._lock, contextlib.suppress(OSError):
            if len(self._followed) < self._room:
                descriptor = open_pidfd(process.pid)
                self._followed[descriptor] = process
                self._ready.register(descriptor, select.EPOLLIN)

    def take(self) -> list[Ending]:
        """In order, without those that exited with 0."""
        self._note_endings()
        with self._lock:
            taken, self._endings = self._endings, []
        return taken

    def _run(self) -> None:
        while True:
            self._ready.poll()
            self._note_endings()
            self._on_ending()

    def _note_endings(self) -> None:
        with self._lock:
            for descriptor, _ in self._ready.poll(0):  # in the order in which they became ready
                ending = _read_ending(descriptor, self._followed.pop(descriptor))
                self._ready.unregister(descriptor)
                os.close(descriptor)
                if ending.status != 0:
                    self._endings.append(ending)


def _read_ending(descriptor: int, process: Reading) -> Ending:
    """A zombie's status is in /proc. Once it is reaped, only a recent kernel's pidfd has it."""
    now = time.monotonic()
    with contextlib.suppress(OSError, Unavailable, IndexError):
        if (stat := read_stat(Files(), f"/proc/{process.pid}")) and stat.state == b"Z":
            return Ending(now, replace(process, name=stat.name), int(stat.fields[_STATUS_FIELD]))
    with contextlib.suppress(OSError):
        asked = _INFO.pack(_PIDFD_INFO_EXIT, 0)
        filled, status = _INFO.unpack(fcntl.ioctl(descriptor, _PIDFD_GET_INFO, asked))
        if filled & _PIDFD_INFO_EXIT:
            return Ending(now, process, status)
    return Ending(now, process, None)
