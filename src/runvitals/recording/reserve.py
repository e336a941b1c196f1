"""Keeps a little space beyond the end of a file, so that a full disk does not cost its ending."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable

_AHEAD_BYTES = 256 << 10
_KEEP_SIZE = 1  # FALLOC_FL_KEEP_SIZE: readers see no change


class Reserve:
    """Where the filesystem cannot do this, as on NFS, or has no room, nothing happens."""

    def __init__(self) -> None:
        self._renew_at = 0
        self._is_held = False

    def keep_ahead(self, descriptor: int, size: int) -> None:
        if size >= self._renew_at and (fallocate := _find_fallocate()):
            self._renew_at = size + _AHEAD_BYTES // 4
            self._is_held |= fallocate(descriptor, _KEEP_SIZE, size, _AHEAD_BYTES) == 0

    def release(self, descriptor: int) -> None:
        if self._is_held:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, os.fstat(descriptor).st_size)
        self._renew_at, self._is_held = 0, False


def has_room(descriptor: int, size: int) -> bool:
    """Whether its disk can take another file of that size, with a reserve. True if unknown."""
    try:
        disk = os.fstatvfs(descriptor)
    except (OSError, AttributeError):  # the second on Windows
        return True
    lacks_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < size + _AHEAD_BYTES
    return not (lacks_bytes or (disk.f_files and not disk.f_favail))


@functools.cache
def _find_fallocate() -> Callable[[int, int, int, int], int] | None:
    """libc's own, since `os.posix_fallocate` cannot keep the file's size."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            libc = ctypes.CDLL(None)
            call = getattr(libc, "fallocate64", None) or libc.fallocate
            call.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
            return call
    return None
