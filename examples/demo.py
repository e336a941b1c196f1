"""A stand-in for a training job that needs no PyTorch: `runvitals run -- python demo.py [STEPS]`.

Four forked workers share a 200 MiB dataset, so their RSS adds up to five times what the job
really holds. Saving a checkpoint takes another 150 MiB, for less time than lies between samples.
"""

import multiprocessing
import sys
import time
import zlib

import runvitals

MIB = 2**20
DATASET = b"x" * (200 * MIB)


def load_batch(step):
    start = step % 190 * MIB
    return zlib.crc32(memoryview(DATASET)[start : start + 10 * MIB])


def main():
    steps = int(sys.argv[1]) if sys.argv[1:] else 200
    with multiprocessing.get_context("fork").Pool(4) as workers, runvitals.phase("train"):
        for step in range(1, steps + 1):
            workers.apply(load_batch, [step])
            time.sleep(0.02)
            runvitals.mark(step=step)
            if step == steps // 2:
                with runvitals.phase("checkpoint"):
                    zlib.crc32(b"w" * (150 * MIB))


if __name__ == "__main__":
    main()
