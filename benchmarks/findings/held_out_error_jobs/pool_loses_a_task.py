"""A converter calls `sys.exit` on a bad clip. The Pool replaces the worker, and waits for ever."""

import hashlib
import multiprocessing
import os
import sys

from truth import accept


def convert(clip):
    if clip == 150:
        accept("stalled", "map", os.getppid())
        accept("exception", "exit")
        sys.exit(f"clip {clip} has no audio stream")  # fault: exit
    return hashlib.pbkdf2_hmac("sha256", bytes(clip), b"", 200_000)  # stands in for a codec


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        features = pool.map(convert, range(160), chunksize=1)  # fault: map
