"""Two ranks, which hold 1 GiB each, map, fill and free 16 MiB and then wait for each other."""

import mmap
import os
import socket
import sys
import time
from pathlib import Path

from jobs import PAGE, fork, say, wait_for_the_end

HELD_BYTES, STEP_BYTES = 1 << 30, 16 << 20


def train(rank, peer):
    """Log when each step ended, and this rank's CPU time by then."""
    with open(f"rank-{rank}.log", "w") as log:
        while True:
            with mmap.mmap(-1, STEP_BYTES, flags=mmap.MAP_PRIVATE) as block:
                block[::PAGE] = bytes(STEP_BYTES // PAGE)
            os.write(peer, b".")
            os.read(peer, 1)
            print(time.monotonic(), time.thread_time(), file=log, flush=True)


def launch(rank, peer):
    """As torchrun does, so that a monitor knows it for a rank."""
    peer.set_inheritable(True)
    variables = {"RANK": str(rank), "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", __name__, str(peer.fileno())]
    os.execve(sys.executable, command, os.environ | variables)


def run(workers):
    workers += (fork(launch, *pair) for pair in enumerate(socket.socketpair()))
    while len(list(Path().glob("rank-*.log"))) < len(workers):
        time.sleep(0.1)
    say([os.getpid(), *workers])
    wait_for_the_end()


if __name__ == "__main__":
    data = bytearray(b"x") * HELD_BYTES
    train(os.environ["RANK"], int(sys.argv[1]))
