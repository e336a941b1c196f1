"""Each step makes a pool to fetch its files, and keeps it open for the results that come late."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from kit import blame, paced


class Fetcher:
    def __init__(self):
        self.pool = ThreadPoolExecutor(4)

    def fetch(self, count):
        return list(self.pool.map(time.sleep, [0.02] * count))


blame(os.getpid())
fetchers = []
for _ in paced(step_seconds=0.25):
    fetchers.append(Fetcher())
    fetchers[-1].fetch(8)
