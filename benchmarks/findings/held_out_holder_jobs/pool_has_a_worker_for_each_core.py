"""A pool compresses shards, with one worker for each core."""

import multiprocessing
import os
import random
import zlib

from kit import during


def compress(seed):
    shard = random.Random(seed).randbytes(2**20).hex().encode()
    return sum(len(zlib.compress(shard)) for _ in during(22))


cores = len(os.sched_getaffinity(0))
with multiprocessing.Pool(cores) as pool:
    pool.map(compress, range(cores), chunksize=1)
