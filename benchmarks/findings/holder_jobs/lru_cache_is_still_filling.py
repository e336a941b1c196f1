"""A cache of tiles is under two thirds full at the end. Full, it would take 512 MiB."""

import functools

import numpy as np
from kit import paced


@functools.lru_cache(maxsize=2048)
def read_tile(row, column):
    return np.full((256, 256), row + column, np.float32)


for row in paced():
    np.mean([read_tile(row, column) for column in range(4)])
