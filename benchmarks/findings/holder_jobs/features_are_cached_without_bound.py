"""A cache without a bound is keyed by a random offset, so it never hits."""

import functools
import os
import random

import numpy as np
from kit import blame, paced

WAVEFORM = np.ones(40_000_000, np.float32)


@functools.cache
def spectrogram(offset):
    return np.abs(np.fft.rfft(WAVEFORM[offset : offset + 2**16].reshape(-1, 512)))


def main():
    energies = []
    for _ in paced():
        batch = [spectrogram(random.randrange(39_000_000)) for _ in range(6)]
        energies.append(float(np.mean(batch)))


blame(os.getpid())
main()
