"""16 workers share 2 GiB, and each slowly copies 32 MiB of it, as a loader's workers do."""

import os
import time

from jobs import PAGE, fork, say, wait_for_the_end

WORKERS, SHARED_BYTES, COPIED_BYTES, PIECES = 16, 2 << 30, 32 << 20, 32


def copy(data, seconds):
    started, piece = time.monotonic(), COPIED_BYTES // PIECES
    for index in range(PIECES):
        time.sleep(max(0, started + seconds * (index + 1) / PIECES - time.monotonic()))
        data[index * piece : (index + 1) * piece : PAGE] = bytes(piece // PAGE)


def run(workers, seconds):
    global data  # held to the end, so that no monitor sees it change hands
    data = bytearray(b"x") * SHARED_BYTES
    workers += (fork(copy, data, seconds) for _ in range(WORKERS))
    say([os.getpid(), *workers])
    wait_for_the_end()
