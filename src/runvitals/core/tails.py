"""The end of a file that a job writes its output to."""

import os
import stat
from typing import NamedTuple


class Tail(NamedTuple):
    content: bytes
    is_cut: bool  # so it may begin in the middle of a line
    changed_time: float


def open_regular(path: str) -> int:
    """Raises `OSError` for a pipe or a terminal, where reading would steal another's input."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(f"{path} is not a regular file")
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_tail(descriptor: int, start: int, most_bytes: int) -> Tail:
    """Of what follows `start`, or of the whole file if that has been truncated since."""
    status = os.fstat(descriptor)
    start = start if start <= status.st_size else 0
    offset = max(start, status.st_size - most_bytes)
    return Tail(os.pread(descriptor, most_bytes, offset), offset > start, status.st_mtime)
