"""The load rises, so a pool starts its threads one by one, and has all 64 after about 20 s."""

import time
from concurrent.futures import ThreadPoolExecutor

from kit import paced

with ThreadPoolExecutor(64) as pool:
    for step in paced(step_seconds=0.3):
        list(pool.map(time.sleep, [0.1] * (step + 1)))
