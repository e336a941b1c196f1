"""The errors of bad scans are kept for a report, and each one's traceback keeps the scan."""

import os

import numpy as np
from kit import blame, paced


def normalise(number):
    volume = np.full((64, 96, 96), number % 2, np.float32)
    if not volume.any():
        raise ValueError(f"scan {number} is blank")
    return volume / volume.max()


def preprocess():
    skipped, means = [], []
    for number in paced():
        try:
            means.append(normalise(number).mean())
        except ValueError as error:
            skipped.append(error)
    print(len(skipped), "scans skipped")


blame(os.getpid())
preprocess()
