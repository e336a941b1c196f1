"""A MemoryHandler without a target never flushes, and each record keeps its arguments."""

import logging.handlers
import os

import numpy as np
from kit import blame, paced

log = logging.getLogger("solver")


def configure_logging():
    log.setLevel(logging.DEBUG)
    log.addHandler(logging.handlers.MemoryHandler(capacity=10))


def solve():
    field = np.ones((360, 360))
    for step in paced():
        field = (field + np.roll(field, 1, axis=0)) / 2
        log.debug("step %d: %s", step, field)


blame(os.getpid())
configure_logging()
solve()
