"""A flat job that takes 32 MiB more when told to, and has given it back about 30 ms later."""

import mmap
import os
import sys
import time

from jobs import PAGE, say, wait_for_the_end

SPIKE_BYTES, SPIKE_SECONDS = 32 << 20, 0.03


def spike():
    started = time.monotonic()
    with mmap.mmap(-1, SPIKE_BYTES, flags=mmap.MAP_PRIVATE) as block:
        block.madvise(mmap.MADV_HUGEPAGE)  # or filling it could take all of the time
        block[::PAGE] = bytes(SPIKE_BYTES // PAGE)
        time.sleep(max(0, started + SPIKE_SECONDS - time.monotonic()))
    return time.monotonic() - started


def run(workers):
    say([os.getpid()])
    sys.stdin.readline()
    say(spike())
    wait_for_the_end()
