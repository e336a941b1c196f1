"""Threads that neither delay a process's exit nor change how it ends."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable


def start_thread(name: str, target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Raises `RuntimeError` if no thread can be started."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError):
            _load_unwinder()
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


@functools.cache
def _load_unwinder() -> None:
    """Loads libgcc early. A thread that wakes while Python exits is ended by `pthread_exit`.

    glibc opens this library for that, and aborts the process if no descriptor is left by then.
    """
    import ctypes

    ctypes.CDLL("libgcc_s.so.1")
