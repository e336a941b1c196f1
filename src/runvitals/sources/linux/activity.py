"""Whether a thread is getting anywhere, from /proc alone. The job notices none of these reads."""

import contextlib
import os
import re
import time
import zlib
from typing import NamedTuple

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import TICKS_PER_SECOND, field
from runvitals.sources.linux.process import read_stat

_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}
_MAPPING = re.compile(rb"(?m)^([0-9a-f]+)-([0-9a-f]+) (\S+) \S+ \S+ \S+ *(.*)$")
_CHUNK_BYTES, _STACK_BYTES = 256 << 10, 8 << 20
_READS, _BETWEEN_READS_SECONDS = 3, 0.007


class Counters(NamedTuple):
    """Of one thread."""

    wakeups: int
    cpu_seconds: float
    moved_bytes: int | None
    is_running: bool


def read_counters(files: Files, pid: int, thread: int) -> Counters | None:
    """None if it is gone, or the kernel does not count its switches, as gVisor does not."""
    folder = f"/proc/{pid}/task/{thread}"
    status, stat = files.optional(folder + "/status"), read_stat(files, folder)
    wakeups = field(status, b"voluntary_ctxt_switches:")
    is_counted = wakeups or field(status, b"nonvoluntary_ctxt_switches:")
    if not stat or wakeups is None or not is_counted:
        return None
    io = files.optional(folder + "/io")
    moved = (field(io, b"rchar:") or 0) + (field(io, b"wchar:") or 0) if io else None
    cpu_seconds = sum(map(int, stat.fields[11:13])) / TICKS_PER_SECOND
    return Counters(wakeups, cpu_seconds, moved, stat.state == b"R")


def read_stack_checksum(files: Files, pid: int, thread: int) -> int | None:
    """Of a running thread's native stack. None if that is changing, or may not be read.

    Work leaves new values on the stack all the time, and spinning on a lock leaves none.
    """
    if (stack := _find_stack(files, pid, thread)) is None:
        return None
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        first = _checksum(memory.fileno(), *stack)
        for _ in range(_READS - 1):
            time.sleep(_BETWEEN_READS_SECONDS)
            if _checksum(memory.fileno(), *stack) != first:
                return None
        return first
    return None


def _checksum(memory: int, low: int, high: int) -> int:
    """A stack grows down, so this stops at the first stretch that was never used."""
    checksum = 0
    for end in range(high, max(low, high - _STACK_BYTES), -_CHUNK_BYTES):
        start = max(low, end - _CHUNK_BYTES)
        chunk = os.pread(memory, end - start, start)
        if chunk == bytes(len(chunk)):
            break
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _find_stack(files: Files, pid: int, thread: int) -> tuple[int, int] | None:
    """A thread's stack lies above a guard page. So does that of a fork made by such a thread."""
    inside, guard_end, first_stack = _thread_block(thread), 0, None
    for start, end, access, name in _MAPPING.findall(files.optional(f"/proc/{pid}/maps")):
        low, high = int(start, 16), int(end, 16)
        if low <= inside < high and (low == guard_end or thread != pid):
            return low, inside
        if access == b"---p" and not name:
            guard_end = high
        if name == b"[stack]" and thread == pid:
            first_stack = low, high
    return first_stack


def _thread_block(thread: int) -> int:
    """An address at the top of its stack, where the C library keeps its list of robust locks."""
    with contextlib.suppress(ImportError, OSError, KeyError):
        import ctypes

        head, size = ctypes.c_size_t(), ctypes.c_size_t()
        number = ctypes.c_long(_GET_ROBUST_LIST[os.uname().machine])
        results = ctypes.byref(head), ctypes.byref(size)
        ctypes.CDLL(None).syscall(number, ctypes.c_long(thread), *results)
        return head.value
    return 0
