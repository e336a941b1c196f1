"""Only 64 samples of each recording are kept, but a slice keeps the whole array alive."""

import os

import numpy as np
from kit import blame, paced


def read_recording(number):
    return np.full(200_000, number, np.float64)


def scan():
    onsets, levels = [], []
    for number in paced():
        signal = read_recording(number)
        onsets.append(signal[:64])
        levels.append(signal[::100].copy())
    return np.stack(onsets), np.stack(levels)


blame(os.getpid())
scan()
