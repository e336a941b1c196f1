"""A thread writes frames more slowly than they come, and its queue has no bound."""

import os
import queue
import threading
import time
import zlib

import numpy as np
from kit import blame, paced


class VideoWriter(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.backlog = queue.Queue()
        self.checksums = []

    def run(self):
        while True:
            _, frame = self.backlog.get()
            self.checksums.append(zlib.crc32(frame))
            time.sleep(0.25)


def render(writer):
    for number in paced(step_seconds=0.05):
        writer.backlog.put((number, np.full((480, 640, 3), number % 255, np.uint8)))


blame(os.getpid())
video = VideoWriter()
video.start()
render(video)
