"""Kernel files under one root. Reopening costs more than reading, so some are kept open."""

import contextlib
import os
import sys
from typing import cast

from runvitals.sources.errors import IN_A_COPY, Absent
from runvitals.sources.linux.libc import BUFFER_BYTES, Libc

# A job may close descriptors that it did not open, and reuse their numbers. So each one that we
# keep is tagged with an unusual signal number for asynchronous I/O. That signal is never sent.
_SET_SIGNAL, _GET_SIGNAL, _OURS = 10, 11, 61

# The errors for a file or process that is gone, or that we may not read.
OUT_OF_REACH = (FileNotFoundError, ProcessLookupError, PermissionError, NotADirectoryError)


class Files:
    def __init__(self, root: str | None = None, *, keep: int = 0, hold_gil: bool = False) -> None:
        self.live = root is None
        self._root = (root or "").rstrip("/")
        self._keep = keep
        self._calls = cast(Libc, os)
        if hold_gil:  # unless this Python has no ctypes
            with contextlib.suppress(ImportError, OSError, AttributeError, TypeError):
                self._calls = Libc()
        self._holds_gil = isinstance(self._calls, Libc)
        self._fcntl = self._calls.fcntl if self._holds_gil else _plain_fcntl
        self._kept: dict[str, int] = {}

    def require_live(self) -> None:
        if not self.live:
            raise Absent(*IN_A_COPY)

    @property
    def are_in_use(self) -> bool:
        """Whether /proc and /sys are to be read. A copy of them always is."""
        is_switched_off = os.environ.get("RUNVITALS_SOURCE") == "psutil"
        return not self.live or (sys.platform == "linux" and not is_switched_off)

    def read(self, path: str) -> bytes:
        descriptor = self._calls.open(self._root + path, os.O_RDONLY)
        try:
            return self._read_all(descriptor)
        finally:
            self._calls.close(descriptor)

    def reread(self, path: str, *, in_pieces: bool = False) -> bytes:
        """Read a file that is read often. The kernel hands over most of them in one piece."""
        descriptor = self._kept.get(path)
        if descriptor is None and (descriptor := self._start_keeping(path)) is None:
            return self.read(path)
        try:
            if in_pieces:
                return self._read_all(descriptor)
            content = self._calls.pread(descriptor, BUFFER_BYTES, 0)
        except ProcessLookupError:  # reopening could find another process under the same PID
            self.release(path)
            raise
        except OSError:
            self.release(path)
            return self.read(path)
        return content if len(content) < BUFFER_BYTES else self.read(path)

    def reread_each(self, paths: list[str]) -> list[bytes]:
        """Many short files in one go. Where the result is empty, call `reread` for that file."""
        kept = self._kept
        if self._holds_gil and len(kept) < self._keep:
            return self._calls.pread_each([kept.get(path, -1) for path in paths])
        return [self._read_short(path) for path in paths]

    def optional(self, path: str, *, often: bool = False) -> bytes:
        """The content of a file, or nothing if it is out of reach."""
        try:
            return self.reread(path) if often else self.read(path)
        except OUT_OF_REACH:
            return b""

    def numbered(self, folder: str) -> list[int]:
        """The entries of a folder that are numbers, such as PIDs or thread ids."""
        return [int(name) for name in self.names(folder) if name.isdecimal()]

    def names(self, folder: str) -> list[str]:
        """What a folder holds, or nothing if it is out of reach."""
        try:
            return self._calls.listdir(self._root + folder)
        except OUT_OF_REACH:
            return []

    def count(self, folder: str) -> int | None:
        """How many descriptors a process's `fd` folder holds. Since Linux 6.2, that is its size."""
        try:
            size = self.live and os.stat(folder).st_size
            return size or len(self._calls.listdir(self._root + folder))
        except OUT_OF_REACH:
            return None

    def has_subfolders(self, folder: str) -> bool:
        return os.stat(self._root + folder).st_nlink > 2  # each links back to it, as ".."

    def exists(self, path: str) -> bool:
        try:
            self._calls.close(self._calls.open(self._root + path, os.O_RDONLY))
        except PermissionError:
            return True
        except OUT_OF_REACH:
            return False
        return True

    def keeps(self, path: str) -> bool:
        return path in self._kept

    def release(self, *paths: str) -> None:
        for path in paths:
            descriptor = self._kept.pop(path, None)
            if descriptor is not None and self._is_ours(descriptor):
                self._calls.close(descriptor)

    def release_all(self) -> None:
        self.release(*self._kept)

    def recover(self) -> None:
        """Start afresh if the job has closed a range of descriptors that has our first or last."""
        numbers = self._kept.values()
        if numbers and not all(map(self._is_ours, {min(numbers), max(numbers)})):
            self.release_all()

    def _read_all(self, descriptor: int) -> bytes:
        chunks, offset = [], 0
        while chunk := self._calls.pread(descriptor, BUFFER_BYTES, offset):
            chunks.append(chunk)
            offset += len(chunk)
        return b"".join(chunks)

    def _read_short(self, path: str) -> bytes:
        try:
            if (descriptor := self._kept.get(path)) is not None:
                return self._calls.pread(descriptor, BUFFER_BYTES, 0)
            descriptor = self._calls.open(self._root + path, os.O_RDONLY)
            try:
                return self._calls.pread(descriptor, BUFFER_BYTES, 0)
            finally:
                self._calls.close(descriptor)
        except OSError:
            return b""

    def _start_keeping(self, path: str) -> int | None:
        if len(self._kept) >= self._keep:
            return None
        descriptor = self._calls.open(self._root + path, os.O_RDONLY)
        with contextlib.suppress(OSError, ImportError):  # importing `fcntl` takes a descriptor too
            self._fcntl(descriptor, _SET_SIGNAL, _OURS)
            if self._is_ours(descriptor):
                self._kept[path] = descriptor
                return descriptor
        self._calls.close(descriptor)
        return None

    def _is_ours(self, descriptor: int) -> bool:
        try:
            return self._fcntl(descriptor, _GET_SIGNAL, 0) == _OURS
        except OSError:
            return False


def read_link(path: str) -> str:
    """A link in /proc. Empty if it is out of reach."""
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _plain_fcntl(descriptor: int, command: int, argument: int) -> int:
    import fcntl

    return fcntl.fcntl(descriptor, command, argument)
