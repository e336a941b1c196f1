"""`mark()` and `phase()`: how far a job has come, and what each of its threads is doing."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, SupportsInt

from runvitals.core.warn import warn_once
from runvitals.injob.channel import VARIABLE
from runvitals.injob.peak_rss import peak_rss
from runvitals.injob.sender import send
from runvitals.sources.allocators import read_allocations
from runvitals.sources.distributed import own_rank

_NAME_BYTES = 400
_SHARE_OF_TIME, _BURST_SECONDS = 0.01, 0.02  # the most that reading torch's allocators may take

_allocations_due_at = 0.0
_stacks: "dict[tuple[int, int], list[_Phase]]" = {}  # by PID and thread, outermost first


def mark(step: SupportsInt | None = None, *, total_steps: SupportsInt | None = None) -> None:
    """Tell a recording in progress which step this process has reached, and what torch holds.

    With `total_steps`, the number of the run's last step, it can warn of a time limit too short.
    """
    if not (channels := os.environ.get(VARIABLE)):
        return
    if "torch" in sys.modules:
        _send_allocations_at_exit()
        _send_rank(own_rank(), os.getpid(), channels)
        _send_allocations_if_due()
    if step is not None and (number := whole_step(step, int)) is not None:
        total = None if total_steps is None else whole_step(total_steps, int)
        send("step", step=number, thread=_thread(), **({"total": total} if total else {}))


def whole_step(step: object, convert: Callable[[Any], int]) -> int | None:
    try:
        if abs(number := convert(step)) < 2**63:
            return number
    except Exception:
        pass
    warn_once("step", f"a step ({type(step).__name__}) that is no 64-bit integer is ignored")
    return None


def phase(name: str) -> "_Phase":
    """Name what this thread is doing, for a recording in progress. Phases may nest."""
    return _Phase(name)


class _Phase(contextlib.ContextDecorator):
    """It belongs to the thread that opened it, though a generator may close it on another."""

    reported_error: object = None

    def __init__(self, name: str) -> None:
        label = str(name).replace("\0", " ").encode(errors="backslashreplace")[:_NAME_BYTES]
        self.name = label.decode(errors="ignore")

    def _recreate_cm(self) -> "_Phase":  # for each call of a function that it decorates
        return _Phase(self.name)

    def __enter__(self) -> None:
        self.pid, self.thread = owner = os.getpid(), _thread()
        self.stack = _stacks.setdefault(owner, [])
        self.stack.append(self)
        self.send_innermost()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            self.report(error)
        self.stack.remove(self)
        self.send_innermost()

    def send_innermost(self) -> None:
        """Each event gives the whole state, so one that is dropped misleads only until the next."""
        if VARIABLE in os.environ and self.pid == os.getpid():  # a fork inherits no phases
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
    """A phase for callbacks. They have no block to wrap, so it lasts until the next begins."""

    def __init__(self) -> None:
        self._entry: _Phase | None = None

    def switch(self, name: str | None) -> None:
        old = self._entry
        if old and (old.name, old.pid, old.thread) == (name, os.getpid(), _thread()):
            return
        if old and old in old.stack:
            old.stack.remove(old)
            if name is None or old.thread != _thread():
                old.send_innermost()
        if new := None if name is None else _Phase(name):
            new.__enter__()
        self._entry = new

    def fail(self, error: BaseException) -> None:
        if self._entry:
            self._entry.report(error)
        self.switch(None)


stage = _Stage()  # shared by all callbacks, so that the next trainer ends a failed one's stage


def _thread() -> int:
    return 0 if (ident := threading.get_ident()) == threading.main_thread().ident else ident


def _fingerprint(error: BaseException) -> object:
    """Identifies an exception without keeping its frames' tensors alive. Ids alone are reused."""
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
    global _allocations_due_at
    started, cpu_before = time.monotonic(), time.thread_time()
    if started >= _allocations_due_at - _BURST_SECONDS / _SHARE_OF_TIME:
        _send_allocations()
        cost = min(time.thread_time() - cpu_before, _BURST_SECONDS / 2)  # the first call is slow
        _allocations_due_at = max(_allocations_due_at, started) + cost / _SHARE_OF_TIME


@functools.cache
def _send_allocations_at_exit() -> None:
    """The step that runs out of memory never reaches its mark."""
    atexit.register(_send_allocations)
