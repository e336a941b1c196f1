"""A smaller corpus is written over the file that training has mapped, which gives a bus error."""

import time

import numpy as np
from truth import accept


def get_batch(tokens, start):
    return tokens[start : start + 1024].astype(np.int64)  # fault: read


np.zeros(2**20, np.uint16).tofile("train.bin")
tokens = np.memmap("train.bin", np.uint16, "r")
for step in range(500):
    if step == 150:
        np.zeros(2**10, np.uint16).tofile("train.bin")  # stands in for another run's preparation
        accept("killed", "read")
    get_batch(tokens, step * 1024)
    time.sleep(0.03)
