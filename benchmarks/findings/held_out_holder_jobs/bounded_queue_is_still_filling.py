"""A reader runs ahead of the trainer. Its queue is half full at the end, of at most 512 MiB."""

import queue
import threading
import time

import numpy as np
from kit import paced


class Prefetcher:
    def __init__(self):
        self.ready = queue.Queue(maxsize=512)
        threading.Thread(target=self.read, daemon=True).start()

    def read(self):
        while True:
            self.ready.put(np.ones((512, 512), np.float32))
            time.sleep(0.075)


batches = Prefetcher()
for _ in paced(step_seconds=0.2):
    batches.ready.get().mean()
