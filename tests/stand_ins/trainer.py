"""A trainer with busy workers, whose threads can be put in the states of a PyTorch job on a GPU."""

import contextlib
import ctypes
import os
import select
import signal
import threading
import time
from pathlib import Path

_STATES = {
    "computes": lambda: sum(iter(int, 1)),  # holds the GIL for good, so it comes last
    "in_driver": lambda: ctypes.CDLL(None).sleep(999),
    "on_lock": lambda: threading.Event().wait(),
    "on_pipe": lambda: select.select([os.pipe()[0]], [], []),
}


def start_workers(count=2):
    return [os.fork() or time.sleep(999) for _ in range(count)]  # as if they read from storage


def take_first_batch():
    """Wait for input, and then work. SIGUSR1 ends each."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    Path("began").touch()
    for state in ("on_pipe", "in_driver"):
        with contextlib.suppress(KeyboardInterrupt):
            _STATES[state]()


def hold(main, **threads):
    """Put the main thread, and a thread of each name, in a state for good."""
    for name, state in threads.items():
        named = threading.Event()
        threading.Thread(target=_run, args=(name, state, named), daemon=True).start()
        named.wait()
    Path("held").touch()
    _STATES[main]()


def _run(name, state, named):
    Path("/proc/thread-self/comm").write_text(name)
    named.set()
    while state == "computes" and not Path("held").exists():
        time.sleep(0.01)
    _STATES[state]()
