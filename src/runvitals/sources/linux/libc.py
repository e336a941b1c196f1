"""File system calls that keep the GIL.

Each call in `os` gives up the GIL, and beside a busy thread waits 5 ms to get it back. Reading
a kernel counter takes microseconds, so inside a job it is far quicker to hold on.
"""

import os
from typing import Any, NoReturn

BUFFER_BYTES = 16384


class Libc:
    """Stands in for `os` and `fcntl`, for one thread at a time."""

    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.PyDLL(None, use_errno=True)
        self._errno = ctypes.get_errno
        self._long = ctypes.c_long
        self._buffer: Any = ctypes.create_string_buffer(BUFFER_BYTES)
        # Converted once, which is otherwise much of what a call through ctypes costs.
        self._into = ctypes.byref(self._buffer)
        self._size = ctypes.c_size_t.from_param(BUFFER_BYTES)
        self._start = ctypes.c_long.from_param(0)
        self._pread = self._libc.pread

    def open(self, path: str, flags: int) -> int:
        descriptor: int = self._libc.open(os.fsencode(path), flags | os.O_CLOEXEC)
        return descriptor if descriptor >= 0 else self._fail(path)

    def pread(self, descriptor: int, _size: int, offset: int) -> bytes:
        """The size is always `BUFFER_BYTES`."""
        start = self._long(offset) if offset else self._start
        count = self._pread(descriptor, self._into, self._size, start)
        content: bytes = self._buffer[:count] if count >= 0 else self._fail()
        return content

    def pread_each(self, descriptors: list[int]) -> list[bytes]:
        """The start of each file, or nothing where that fails."""
        pread, into, size, start = self._pread, self._into, self._size, self._start
        return [
            self._buffer[:count] if (count := pread(descriptor, into, size, start)) > 0 else b""
            for descriptor in descriptors
        ]

    def fcntl(self, descriptor: int, command: int, argument: int) -> int:
        result: int = self._libc.fcntl(descriptor, command, argument)
        return result if result >= 0 else self._fail()

    def close(self, descriptor: int) -> None:
        self._libc.close(descriptor)

    def listdir(self, path: str) -> list[str]:
        if not hasattr(self._libc, "getdents64"):  # glibc before 2.30
            return os.listdir(path)
        descriptor, names = self.open(path, os.O_RDONLY | os.O_DIRECTORY), []
        try:
            while (count := self._libc.getdents64(descriptor, self._into, self._size)) > 0:
                # A linux_dirent64 has its length at byte 16 and its name from byte 19.
                entries, at = self._buffer[:count], 0
                lengths = memoryview(entries).cast("H")
                while at < count:
                    names.append(os.fsdecode(entries[at + 19 : entries.index(0, at + 19)]))
                    at += lengths[at // 2 + 8]
            if count < 0:
                self._fail(path)
        finally:
            self.close(descriptor)
        return [name for name in names if name not in (".", "..")]

    def _fail(self, path: str | None = None) -> NoReturn:
        code = self._errno()
        raise OSError(code, os.strerror(code), path)
