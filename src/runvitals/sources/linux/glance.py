"""What can be read of a process in microseconds, and so many times between samples."""

import re
from typing import Literal

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import PAGE_BYTES, field, less, number

Wait = Literal["message", "lock"]

_FOR_A_MESSAGE = re.compile(rb"poll|do_select|pipe_read|pipe_wait|unix_stream_(read|data_wait)")
_IN_SELECT = (b"poll_schedule", b"do_select")  # the name depends on how the kernel was compiled


def read_wait(files: Files, pid: int) -> Wait | None:
    """What a thread is blocked on. None if it runs, sleeps, or waits for a disk or a driver."""
    function = files.optional(f"/proc/{pid}/wchan", often=True)
    if b"futex" in function:
        return "lock"
    if function.startswith(_IN_SELECT) and _has_no_descriptors(files, pid):
        return None  # before Python 3.11, `time.sleep` is such a `select`
    return "message" if _FOR_A_MESSAGE.search(function) else None


def shows_waits(files: Files, pid: int) -> bool:
    """`wchan` is 0 while a thread runs, and always where the kernel cannot or will not tell."""
    return files.optional(f"/proc/{pid}/wchan") not in (b"", b"0")


def _has_no_descriptors(files: Files, pid: int) -> bool:
    return files.optional(f"/proc/{pid}/syscall", often=True).split()[1:2] == [b"0x0"]


def read_wakeups(files: Files, pid: int) -> int | None:
    """Of its main thread."""
    return field(files.optional(f"/proc/{pid}/status", often=True), b"voluntary_ctxt_switches:")


def read_anonymous(files: Files, pid: int) -> int | None:
    pages = files.optional(f"/proc/{pid}/statm", often=True).split()
    if len(pages) < 3:
        return None
    return less(number(pages[1], PAGE_BYTES), number(pages[2], PAGE_BYTES)) or None


def has_handler(files: Files, pid: int, signum: int) -> bool:
    caught = re.search(rb"\nSigCgt:\s*([0-9a-f]+)", files.optional(f"/proc/{pid}/status"))
    return bool(caught and int(caught[1], 16) >> signum - 1 & 1)
