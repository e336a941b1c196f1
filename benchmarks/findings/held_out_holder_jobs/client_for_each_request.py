"""Each request makes a client, whose heartbeat thread runs until a close that never comes."""

import os
import threading

from kit import blame, paced


class TrackingClient:
    def __init__(self):
        self.closed = threading.Event()
        threading.Thread(target=self.beat, daemon=True).start()

    def beat(self):
        while not self.closed.wait(5):
            pass


blame(os.getpid())
for _ in paced():
    TrackingClient()
