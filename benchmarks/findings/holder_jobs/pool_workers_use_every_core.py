"""Four processes multiply matrices, each with BLAS's default of a thread for every core."""

import multiprocessing

import numpy as np
from kit import blame, during


def fit(seed):
    matrix = np.random.default_rng(seed).random((700, 700))
    for _ in during(30):
        matrix @ matrix


with multiprocessing.Pool(4) as pool:
    blame(*(worker.pid for worker in multiprocessing.active_children()))
    pool.map(fit, range(4), chunksize=1)
