"""A stand-in for a training job that needs no PyTorch: `runvitals run -- python demo.py [STEPS]`.

Four forked workers share a 200 MiB dataset, so the sum of RSS counts that dataset five times
over. The trainer has a fault for runvitals to find: it keeps 1 MiB of every step.
"""

import multiprocessing
import sys
import time
import zlib

import runvitals

MIB = 2**20
DATASET = b"x" * (200 * MIB)


def load_batch(step):
    start = step % 199 * MIB
    return zlib.crc32(memoryview(DATASET)[start : start + MIB])


def main():
    steps = int(sys.argv[1]) if sys.argv[1:] else 300
    outputs = []
    with multiprocessing.get_context("fork").Pool(4) as workers, runvitals.phase("train"):
        for step, _ in enumerate(workers.imap(load_batch, range(steps)), 1):
            time.sleep(0.07)
            outputs.append(b"y" * MIB)
            runvitals.mark(step=step)


if __name__ == "__main__":
    main()
