"""A job that outgrows a limit of 512 MiB, with no PyTorch. Without one it ends at about 800 MiB.

Its dataset is a list of strings. Reading a string writes its reference count, so each of the four
forked workers slowly copies the whole list, while no process's RSS grows.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import runvitals

ROWS, BATCH, STEPS = 150_000, 1500, 400
dataset = []


def load_batch(step):
    start = step // 4 * BATCH % ROWS
    return sum(map(len, dataset[start : start + BATCH]))


def main():
    with runvitals.phase("load"):
        for start in range(0, ROWS, BATCH):
            dataset.extend(str(row).zfill(950) for row in range(start, start + BATCH))
            time.sleep(0.04)
    fork = multiprocessing.get_context("fork")
    workers = [ProcessPoolExecutor(1, fork) for _ in range(4)]
    for step in range(1, STEPS + 1):
        with runvitals.phase("train"):
            workers[step % 4].submit(load_batch, step).result()
            time.sleep(0.12)
        runvitals.mark(step=step)
        if step % 70 == 0:
            with runvitals.phase("checkpoint"):
                state = b"x" * (72 << 20)
                time.sleep(1.5)
                del state


if __name__ == "__main__":
    main()
