"""The job's end of the channel. Nothing here blocks or raises, and nothing is kept open."""

import atexit
import contextlib
import functools
import os
import stat
import sys
import time
from collections.abc import Iterator
from typing import SupportsInt

from runvitals.core.warn import warn_once
from runvitals.injob.allocators import due_reports, encode
from runvitals.injob.channel import (
    ALLOCATION,
    CLEARED_PEAK,
    PHASE,
    RAISED,
    RANK,
    STEP,
    VALUE_BYTES,
    VARIABLE,
    WAITED,
)
from runvitals.sources.allocators import Allocation, read_allocations
from runvitals.sources.distributed import own_rank

_dropped: dict[tuple[int, str], int] = {}  # by sender and channel, since the last that got through
_phases: "list[_OpenPhase]" = []  # outermost first; a forked child finds its parent's here too


class _OpenPhase:
    def __init__(self, name: str) -> None:
        self.pid = os.getpid()
        self.label = str(name).replace("\0", " ").encode(errors="backslashreplace")[:VALUE_BYTES]
        self.inner_error: object = None  # the last to leave a phase within this one


def mark(step: SupportsInt | None = None) -> None:
    """Tell a recording in progress which step this process has reached, and what torch holds."""
    if VARIABLE not in os.environ:
        return
    if "torch" in sys.modules:
        _send_allocations_at_exit()
        _send_rank(own_rank(), os.getpid(), os.environ.get(VARIABLE))
        for report in due_reports():
            _send(ALLOCATION, report)
    if step is None:
        return
    try:
        number = int(step)
        if abs(number) >= 2**63:
            raise OverflowError
    except Exception:
        warn_once(
            "step", f"mark() ignores a step ({type(step).__name__}) that is no 64-bit integer"
        )
    else:
        _send(STEP, b"%d" % number)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Name what this process is doing, for a recording in progress. Phases may nest."""
    entry = _OpenPhase(name)
    _phases.append(entry)
    _send(PHASE, entry.label)
    try:
        yield
    except BaseException as error:
        if entry.inner_error != _fingerprint(error):  # only the innermost phase is named
            _send(RAISED, entry.label)
            _send_allocations()  # it may be the device's out-of-memory error
        for outer in _phases:
            outer.inner_error = _fingerprint(error)
        raise
    finally:
        _phases.remove(entry)
        _send_phase()


class _Stage:
    """A phase for callbacks, which hear when the next one begins and have no block to wrap."""

    def __init__(self) -> None:
        self.name: str | None = None
        self._entry: _OpenPhase | None = None

    def switch(self, name: str | None) -> None:
        if name == self.name and (self._entry is None or self._entry.pid == os.getpid()):
            return
        if self._entry in _phases:
            _phases.remove(self._entry)
        self.name, self._entry = name, None if name is None else _OpenPhase(name)
        if self._entry:
            _phases.append(self._entry)
        _send_phase()

    def fail(self) -> None:
        """An exception has ended it."""
        if self._entry:
            _send(RAISED, self._entry.label)
            _send_allocations()
        self.switch(None)


stage = _Stage()  # one for all: a trainer that has failed cannot end its own


def send_waited(seconds: float, of_seconds: float) -> None:
    """Tell a recording how long this process has waited for data in all, and out of how long."""
    _send(WAITED, b"%.3f %.3f" % (seconds, of_seconds))


def send_cleared_peak(rss_bytes: int) -> None:
    """Hand a recording the high-water mark that is about to be cleared."""
    _send(CLEARED_PEAK, b"%d" % rss_bytes)


def send_allocation(allocation: Allocation) -> None:
    """Hand a recording the allocator's peaks that are about to be cleared."""
    if VARIABLE in os.environ:
        _send(ALLOCATION, encode(allocation))


def _send_phase() -> None:
    # Each message gives the whole state, so one that is dropped misleads only until the next.
    own = [each.label for each in _phases if each.pid == os.getpid()]
    _send(PHASE, own[-1] if own else b"")


@functools.lru_cache(maxsize=1)
def _send_rank(rank: int | None, _pid: int, _channels: str | None) -> None:
    """Once for each process and recording. Lightning and `mp.spawn` set no variable for it."""
    if rank is not None:
        _send(RANK, b"%d" % rank)


def _send_allocations() -> None:
    if VARIABLE in os.environ:
        for allocation in read_allocations():
            send_allocation(allocation)


@functools.cache
def _send_allocations_at_exit() -> None:
    """The step that runs out of memory never reaches its mark."""
    atexit.register(_send_allocations)


def _fingerprint(error: BaseException) -> object:
    """Holding the exception itself would keep its frames, and their tensors, alive."""
    return id(error), type(error)


def _send(kind: bytes, value: bytes) -> None:
    if not (paths := os.environ.get(VARIABLE)):
        return
    pid = os.getpid()
    for path in paths.split(os.pathsep):
        dropped = _dropped.pop((pid, path), 0)
        try:
            _write(path, b"%s %d %.6f %d %s\0" % (kind, pid, time.monotonic(), dropped, value))
        except OSError:
            _dropped[pid, path] = dropped + 1


def _write(path: str, message: bytes) -> None:
    # Opened for reading too, so that a recorder that has gone cannot bring SIGPIPE on the job.
    descriptor = os.open(path, os.O_RDWR | getattr(os, "O_NONBLOCK", 0))
    try:
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.write(descriptor, message)
    finally:
        os.close(descriptor)
