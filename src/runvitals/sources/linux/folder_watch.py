"""A descriptor that becomes readable when a file is made in a folder, or removed from it.

It uses dnotify, not inotify. By default a user gets 128 inotify instances, so the recorders of an
array's tasks on one node could leave none for the jobs.
"""

import contextlib
import fcntl
import os
import signal

_SIGNAL = signal.SIGWINCH  # unlike SIGIO, it cannot kill us once Python has removed its handlers


class FolderWatch:
    """For the main thread of a process of our own, since it takes over the wake-up descriptor."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._opened: int | None = None
        self.descriptor, sending = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(sending, warn_on_full_buffer=False)
        signal.signal(_SIGNAL, lambda *_: None)
        signal.siginterrupt(_SIGNAL, False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [_SIGNAL])

    def start(self) -> list[str]:
        """What the folder holds now. Only its next change is announced."""
        self.stop()
        self._opened = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.fcntl(self._opened, fcntl.F_SETSIG, _SIGNAL)
        fcntl.fcntl(self._opened, fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_DELETE)
        return os.listdir(self._folder)  # by its path: closing a duplicate would end the watch

    def stop(self) -> None:
        if self._opened is not None:
            os.close(self._opened)
            self._opened = None
        with contextlib.suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
