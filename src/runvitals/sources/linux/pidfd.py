"""A descriptor that stands for one process, and is ready when that ends. It needs Linux 5.3."""

import os
import sys

_PIDFD_OPEN = 434  # on every architecture but Alpha and MIPS


def open_pidfd(pid: int) -> int:
    """Also on a Python that was built for older kernels, as conda's are."""
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    if sys.platform != "linux":
        raise OSError("only Linux has pidfds")
    try:
        import ctypes
    except ImportError as error:
        raise OSError("this Python has neither pidfds nor ctypes") from error
    arguments = map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(*arguments)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor
