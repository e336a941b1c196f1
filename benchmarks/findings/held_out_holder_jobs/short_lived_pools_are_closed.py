"""Each step makes a pool of 8 to 40 threads, and closes it."""

import time
from concurrent.futures import ThreadPoolExecutor

from kit import paced

for step in paced(step_seconds=0.4):
    files = 8 + step * 7 % 33
    with ThreadPoolExecutor(files) as pool:
        list(pool.map(time.sleep, [0.3] * files))
