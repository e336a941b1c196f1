"""A stand-in for vLLM's error: most of the card is in use before the engine has loaded a thing."""

import os
import time

from kit import blame

blame(os.getpid())
time.sleep(3)
raise ValueError(
    "Free memory on device (21.42/79.15 GiB) on startup is less than desired GPU memory "
    "utilization (0.9, 71.24 GiB). Decrease GPU memory utilization or reduce GPU memory used by "
    "other processes."
)
