"""Starts the probe's thread so that the job notices it as little as can be."""

import _signal  # type: ignore[import-not-found]
import sys

# gevent and eventlet replace these later, with forms that would run on the job's own thread.
from _thread import _local, allocate_lock, get_ident, get_native_id, stack_size, start_new_thread

from runvitals.injob.probe import collector
from runvitals.injob.probe.atomic import step
from runvitals.injob.probe.originals import open, os
from runvitals.injob.probe.snapshot import current_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType

_STACK_BYTES = 512 << 10
_LEAST_ADDRESS_SPACE = 8 << 30  # glibc reserves 64 MiB for a thread's heap, under 1% of this
_PATIENCE_SECONDS = 1
_ALL_SIGNALS = _signal.valid_signals()

_ident: int | None = None  # of the probe's thread, while there is one
_of_each_thread = _local()


def is_harmless() -> bool:
    """Whether this process can have one more thread, which reads the others' frames."""
    return (
        # On macOS, once a process has had a thread, Objective-C may abort any fork of it.
        sys.platform == "linux"
        and getattr(sys, "_is_gil_enabled", lambda: True)()
        and isinstance(start_new_thread, type(len))  # else gevent came first
        and _address_space() >= _LEAST_ADDRESS_SPACE
    )


def _address_space() -> float:
    """From /proc, because many jobs have a `resource.py` of their own."""
    with open("/proc/self/limits", "rb", buffering=0) as file:
        limit = file.read().partition(b"Max address space")[2].split(None, 1)[0]
    return int(limit) if limit.isdigit() else float("inf")


def job_has_one_thread() -> bool:
    [idents] = map(set, step(current_frames))  # in one step, so that no frame stays in our hands
    return len(idents - {_ident}) <= 1


def current() -> tuple[int, int]:
    return get_ident(), get_native_id()


def without_signals(action: "Callable[[], object]") -> None:
    """Run `action` with signals blocked.

    They are handled as this returns, so it may raise the job's errors.
    """
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
        action()
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


class Thread:
    def __init__(self, work: "Callable[[Iterator[object]], None]") -> None:
        """`work` begins with collections postponed, and gets a step that lets `start` return."""
        self._work = work
        self._native_id = 0
        self._started, self._running = allocate_lock(), allocate_lock()

    def start(self) -> None:
        """Call it in `without_signals`, so that the thread inherits a mask that blocks them."""
        global _ident
        self._started.acquire()
        # The size is the whole process's setting, so a thread of the job could start with ours.
        usual = stack_size(_STACK_BYTES) if job_has_one_thread() else None
        try:
            collector.postpone_after()
            _ident = start_new_thread(self._run, ())
        except BaseException:
            collector.restore()
            raise
        finally:
            if usual is not None:
                stack_size(usual)
        self._started.acquire(timeout=_PATIENCE_SECONDS)

    def is_running(self) -> bool:
        return self._running.locked()

    def join(self) -> None:
        """Wait until the kernel no longer counts it."""
        if not self._running.acquire(timeout=_PATIENCE_SECONDS):
            return
        self._running.release()
        nap = allocate_lock()  # `time.sleep` may be gevent's
        nap.acquire()
        for _ in range(_PATIENCE_SECONDS * 10_000):
            if not os.access(f"/proc/self/task/{self._native_id}", os.F_OK):
                return
            nap.acquire(timeout=0.0001)

    def _run(self) -> None:
        global _ident
        self._native_id = get_native_id()
        self._running.acquire()
        try:
            self._work(step(self._started.release))
        except BaseException:  # it has nobody to tell, and must not print
            pass
        finally:
            collector.restore()
            _ident = None
            self._running.release()


class _AtThreadExit:
    def __init__(self, action: "Callable[[], None]") -> None:
        self._action = action

    def __del__(self) -> None:
        self._action()


def at_thread_exit(action: "Callable[[], None]") -> None:
    """Run `action` when the calling thread ends. An action that this replaces is run now."""
    _of_each_thread.at_exit = _AtThreadExit(action)


def forget() -> None:
    """Forget the probe's thread, in a forked child, which does not have it."""
    global _ident
    _ident = None
    collector.restore()


@staticmethod  # type: ignore[misc]  # like a built-in, it must not bind as a class's attribute
def _frames_of_the_job() -> "dict[int, FrameType]":
    """Return a dict that maps each thread's identifier to its current frame."""
    own, frames = _ident, current_frames()
    frames.pop(own or _ident or 0, None)
    if caller := frames[get_ident()].f_back:
        frames[get_ident()] = caller
    else:
        del frames[get_ident()]
    return frames


def hide() -> None:
    """Watchdogs look each of `sys._current_frames()` up in `threading`, which does not know us."""
    if sys._current_frames is current_frames:
        sys._current_frames = _frames_of_the_job


def unhide() -> None:
    if sys._current_frames is _frames_of_the_job:
        sys._current_frames = current_frames
