"""Whether one particular process is still there."""

import contextlib
import os
import select
import sys
import time
from typing import NamedTuple

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import read_stat

_PIDFD_OPEN = 434  # on every architecture but Alpha and MIPS
_POLL_SECONDS = 0.1  # where there are no pidfds


class Identity(NamedTuple):
    pid: int
    started_seconds: float
    machine: str  # the boot and the PID namespace in which the PID and the start time are valid


def identify(pid: int) -> Identity | None:
    """None if no living process has this PID, or it is hidden from us."""
    if sys.platform == "linux" and os.path.exists("/proc/self/stat"):
        stat = read_stat(Files(), f"/proc/{pid}")
        if stat is None or stat.ended or stat.is_thread:
            return None
        namespace = "/proc/self/ns/pid"
        inode = os.stat(namespace).st_ino if os.path.exists(namespace) else 0
        return Identity(pid, stat.started_seconds, f"{boot_id() or os.uname().nodename}/{inode}")
    import platform

    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return Identity(pid, process.create_time(), platform.node())
    except (psutil.Error, OSError, OverflowError):
        return None


class Liveness:
    """Whether one process still lives, for those who ask many times a second."""

    def __init__(self, pid: int) -> None:
        self._exit: select.poll | None = None
        with contextlib.suppress(OSError):
            descriptor, self._exit = open_pidfd(pid), select.poll()
            self._exit.register(descriptor, select.POLLIN)
        self._process = identify(pid)

    def lives(self) -> bool:
        if self._process and self._exit:
            return not self._exit.poll(0)
        return self._process is not None and identify(self._process.pid) == self._process

    def wait(self) -> None:
        """Until it has ended."""
        while self.lives():
            if self._exit:
                self._exit.poll()
            else:
                time.sleep(_POLL_SECONDS)


def open_pidfd(pid: int) -> int:
    """A descriptor that is ready when the process ends. It needs Linux 5.3."""
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    if sys.platform != "linux":
        raise OSError("only Linux has pidfds")
    try:  # a Python that was built for older kernels, as conda's are, lacks the function
        import ctypes
    except ImportError as error:
        raise OSError("this Python has neither pidfds nor ctypes") from error
    arguments = map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(*arguments)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor


def is_alive(process: Identity) -> bool | None:
    """None where that cannot be told from here."""
    here = identify(os.getpid())
    if here is None or here.machine != process.machine or not 0 < process.pid < 2**31:
        return None
    if (found := identify(process.pid)) is None and sys.platform == "linux":
        try:  # /proc mounted with `hidepid` hides other users' processes, but signal 0 finds them
            os.kill(process.pid, 0)
        except OSError as error:
            return None if isinstance(error, PermissionError) else False
    return found == process


def boot_id() -> str | None:
    return Files().optional("/proc/sys/kernel/random/boot_id").decode().strip() or None
