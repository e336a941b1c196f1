"""Jobs that keep so many MiB a second, by the clock, until they are killed: leaking.py KIND MIB."""

import collections
import ctypes
import os
import sys
import time
from pathlib import Path

import runvitals

PIECE, MOST_BYTES = 1 << 18, 600 << 20


class Trainer:
    def __init__(self, most=None):
        self.outputs = collections.deque(maxlen=most)

    def fit(self, keep=lambda: b"x" * PIECE):
        started, kept = time.monotonic(), 0
        while kept * PIECE < MOST_BYTES:
            while kept * PIECE < (time.monotonic() - started) * float(sys.argv[2]) * 2**20:
                self.outputs.append(keep())
                kept += 1
            time.sleep(0.05)


def outgrowing():
    """It crosses a limit of 256 MiB at once, since the guest thrashes for minutes just under it."""
    sizes = iter([PIECE] * 640 + [1000 * PIECE])
    Trainer().fit(lambda: b"x" * next(sizes))


def worker():
    os.waitpid(os.fork() or Trainer().fit(), 0)


def recorded():
    with runvitals.record("out"):
        Trainer().fit()


def bounded():
    Trainer(most=1000).fit()


def native():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    Trainer().fit(lambda: ctypes.memset(libc.malloc(PIECE), 1, PIECE))


# Under emulation, the recorder can take longer to start than the job takes to be killed.
while sys.argv[1] != "recorded" and not any(
    b'"sample"' in p.read_bytes() for p in Path("out").glob("*.jsonl")
):
    time.sleep(0.2)
globals()[sys.argv[1]]()
