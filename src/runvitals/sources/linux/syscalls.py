"""File system calls that keep the GIL.

Each call in `os` gives up the GIL, and beside a busy thread waits 5 ms to get it back. Reading
a kernel counter takes microseconds, so inside a job it is far quicker to hold on.
"""

import contextlib
import os
from typing import Any, NoReturn

BUFFER_BYTES = 16384


class Syscalls:
    """The calls that reading kernel files needs. These go through `os`, and give up the GIL."""

    def open(self, path: str) -> int:
        return os.open(path, os.O_RDONLY)

    def pread(self, descriptor: int, offset: int) -> bytes:
        return os.pread(descriptor, BUFFER_BYTES, offset)

    def pread_each(self, descriptors: list[int]) -> list[bytes]:
        """The start of each file, or nothing where that fails."""
        contents = [b""] * len(descriptors)
        for index, descriptor in enumerate(descriptors):
            with contextlib.suppress(OSError):
                contents[index] = self.pread(descriptor, 0)
        return contents

    def fcntl(self, descriptor: int, command: int, argument: int = 0) -> int:
        import fcntl

        return fcntl.fcntl(descriptor, command, argument)

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)


def holding_gil() -> Syscalls:
    """Calls for one thread at a time; the plain ones on a Python without ctypes."""
    try:
        return _Libc()
    except (ImportError, OSError, AttributeError, TypeError):
        return Syscalls()


class _Libc(Syscalls):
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

    def open(self, path: str) -> int:
        descriptor: int = self._libc.open(os.fsencode(path), os.O_RDONLY | os.O_CLOEXEC)
        return descriptor if descriptor >= 0 else self._fail(path)

    def pread(self, descriptor: int, offset: int) -> bytes:
        start = self._long(offset) if offset else self._start
        count = self._pread(descriptor, self._into, self._size, start)
        content: bytes = self._buffer[:count] if count >= 0 else self._fail()
        return content

    def pread_each(self, descriptors: list[int]) -> list[bytes]:
        pread, into, size, start = self._pread, self._into, self._size, self._start
        return [
            self._buffer[:count] if (count := pread(descriptor, into, size, start)) > 0 else b""
            for descriptor in descriptors
        ]

    def fcntl(self, descriptor: int, command: int, argument: int = 0) -> int:
        result: int = self._libc.fcntl(descriptor, command, argument)
        return result if result >= 0 else self._fail()

    def close(self, descriptor: int) -> None:
        self._libc.close(descriptor)

    def listdir(self, path: str) -> list[str]:
        if not hasattr(self._libc, "getdents64"):  # glibc before 2.30
            return os.listdir(path)
        descriptor, names = self.open(path), []
        try:
            while (count := self._libc.getdents64(descriptor, self._into, self._size)) > 0:
                names += self._entry_names(count)
            if count < 0:
                self._fail(path)
        finally:
            self.close(descriptor)
        return [name for name in names if name not in (".", "..")]

    def _entry_names(self, count: int) -> list[str]:
        # A linux_dirent64 has its length at byte 16 and its name from byte 19.
        entries = self._buffer[:count]
        lengths = memoryview(entries).cast("H")
        names, at = [], 0
        while at < count:
            names.append(os.fsdecode(entries[at + 19 : entries.index(0, at + 19)]))
            at += lengths[at // 2 + 8]
        return names

    def _fail(self, path: str | None = None) -> NoReturn:
        code = self._errno()
        raise OSError(code, os.strerror(code), path)
