"""A rank on each core maps, fills and frees 16 MiB, then waits for the others. They share 1 GiB."""

import mmap
import multiprocessing
import os
import time

from jobs import PAGE, fork, say, wait_for_the_end

SHARED_BYTES, STEP_BYTES = 1 << 30, 16 << 20


def train(rank, barrier):
    """Log when each step ended, and this rank's CPU time by then."""
    with open(f"rank-{rank}.log", "w") as log:
        while True:
            with mmap.mmap(-1, STEP_BYTES, flags=mmap.MAP_PRIVATE) as block:
                block[::PAGE] = bytes(STEP_BYTES // PAGE)
            barrier.wait()
            print(time.monotonic(), time.thread_time(), file=log, flush=True)


def run(workers):
    global data, barrier  # the ranks outlive this call
    data, ranks = bytearray(b"x") * SHARED_BYTES, len(os.sched_getaffinity(0))
    barrier = multiprocessing.get_context("fork").Barrier(ranks)
    workers += (fork(train, rank, barrier) for rank in range(ranks))
    say([os.getpid(), *workers])
    wait_for_the_end()
