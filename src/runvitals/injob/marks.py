"""`mark()` and `phase()`: how far a job has come, and what each of its threads is doing."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, SupportsInt

from runvitals.core.warn import warn_once
from runvitals.injob.channel import VARIABLE
from runvitals.injob.peak_rss import peak_rss
from runvitals.injob.sender import send
from runvitals.sources.allocators import read_allocations
from runvitals.sources.distributed import own_rank

_NAME_BYTES = 400
_SHARE_OF_TIME, _BURST_SECONDS = 0.01, 0.02  # the most that reading torch's allocators may take

_allocations_paid_off_at = 0.0
_stacks: "dict[tuple[int, int], list[_OpenPhase]]" = {}  # by PID and thread, outermost first


def mark(step: SupportsInt | None = None) -> None:
    """Tell a recording in progress which step this process has reached, and what torch holds."""
    if not (channels := os.environ.get(VARIABLE)):
        return
    if "torch" in sys.modules:
        _send_allocations_at_exit()
        _send_rank(own_rank(), os.getpid(), channels)
        _send_allocations_if_due()
    if step is not None and (number := whole_step(step, int)) is not None:
        send("step", step=number, thread=_thread())


def whole_step(step: object, convert: Callable[[Any], int]) -> int | None:
    try:
        if abs(number := convert(step)) < 2**63:
            return number
    except Exception:
        pass
    warn_once("step", f"a step ({type(step).__name__}) that is no 64-bit integer is ignored")
    return None


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Name what this thread is doing, for a recording in progress. Phases may nest."""
    entry = _OpenPhase(name)
    entry.send_innermost()
    try:
        yield
    except BaseException as error:
        entry.report(error)
        raise
    finally:
        entry.stack.remove(entry)
        entry.send_innermost()


class _OpenPhase:
    """It belongs to the thread that opened it, though a generator may close it on another."""

    def __init__(self, name: str) -> None:
        label = str(name).replace("\0", " ").encode(errors="backslashreplace")[:_NAME_BYTES]
        self.name = label.decode(errors="ignore")
        self.pid, self.thread = os.getpid(), _thread()
        self.reported_error: object = None
        self.stack = _stacks.setdefault((self.pid, self.thread), [])
        self.stack.append(self)

    def send_innermost(self) -> None:
        """Each event gives the whole state, so one that is dropped misleads only until the next."""
        if VARIABLE in os.environ and self.pid == os.getpid():  # a fork is in none of its parent's
            name = self.stack[-1].name if self.stack else ""
            send("phase", name=name, thread=self.thread, peak_rss_bytes=peak_rss(self.pid))

    def report(self, error: BaseException) -> None:
        """Send `raised`, unless this is no failure or an inner phase has reported it."""
        fingerprint = _fingerprint(error)
        if VARIABLE in os.environ and _is_failure(error) and self.reported_error != fingerprint:
            send("raised", phase=self.name)
            _send_allocations()  # it may be the device's out-of-memory error
        for each in self.stack:
            each.reported_error = fingerprint


class _Stage:
    """A phase for callbacks, which hear when the next one begins and have no block to wrap."""

    def __init__(self) -> None:
        self._entry: _OpenPhase | None = None

    def switch(self, name: str | None) -> None:
        old = self._entry
        if old and (old.name, old.pid, old.thread) == (name, os.getpid(), _thread()):
            return
        new = self._entry = None if name is None else _OpenPhase(name)
        if old and old in old.stack:
            old.stack.remove(old)
            if not new or new.stack is not old.stack:
                old.send_innermost()
        if new:
            new.send_innermost()

    def fail(self, error: BaseException) -> None:
        if self._entry:
            self._entry.report(error)
        self.switch(None)


stage = _Stage()  # shared by all callbacks, so that the next trainer ends a failed one's stage


def _thread() -> int:
    return 0 if (ident := threading.get_ident()) == threading.main_thread().ident else ident


def _fingerprint(error: BaseException) -> object:
    """Holding the exception would keep its frames' tensors alive, and its id alone is reused."""
    origin = error.__traceback__
    while origin and origin.tb_next:
        origin = origin.tb_next
    return id(error), type(error), origin and (origin.tb_frame.f_code, origin.tb_lasti)


def exit_code(error: SystemExit) -> int:
    return error.code if isinstance(error.code, int) else int(error.code is not None)


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return exit_code(error) != 0
    return not isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit)


@functools.lru_cache(maxsize=1)
def _send_rank(rank: int | None, _pid: int, _channels: str) -> None:
    """Once for each process and recording. Lightning and `mp.spawn` set no variable for it."""
    if rank is not None:
        send("rank", rank=rank)


def _send_allocations() -> None:
    for allocation in read_allocations():
        send("allocation", allocation=allocation)


def _send_allocations_if_due() -> None:
    """Skipped while marks come so fast that reading would take more than its share of the time."""
    global _allocations_paid_off_at
    started, cpu_before = time.monotonic(), time.thread_time()
    if started >= _allocations_paid_off_at - _BURST_SECONDS / _SHARE_OF_TIME:
        _send_allocations()
        cost = min(time.thread_time() - cpu_before, _BURST_SECONDS / 2)  # the first call is slow
        _allocations_paid_off_at = max(_allocations_paid_off_at, started) + cost / _SHARE_OF_TIME


@functools.cache
def _send_allocations_at_exit() -> None:
    """The step that runs out of memory never reaches its mark."""
    atexit.register(_send_allocations)
