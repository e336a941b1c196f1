"""A stand-in for JAX's error: a matrix of all pairs needs 596 GiB, more than any card has."""

import os
import time

from kit import blame


class XlaRuntimeError(RuntimeError):
    __module__ = "jaxlib.xla_extension"


blame(os.getpid())
time.sleep(3)
raise XlaRuntimeError(
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 640000000000 bytes."
)
