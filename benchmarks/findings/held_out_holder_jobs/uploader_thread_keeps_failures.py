"""A thread keeps what it could not upload, to try again, and the store never comes back."""

import os
import queue
import threading
from pathlib import Path

import numpy as np
from kit import blame, paced


def upload_for_ever(outbox):
    unsent = []
    while True:
        unsent.append(outbox.get())
        try:
            Path("unmounted/store", unsent[0][0]).write_bytes(unsent[0][1])
        except OSError:
            continue
        unsent.pop(0)


def train():
    outbox, table = queue.Queue(4), np.ones((300_000, 128), np.float32)
    threading.Thread(target=upload_for_ever, args=[outbox], daemon=True).start()
    for step in paced():
        outbox.put((f"delta-{step}", table[step : step + 2400].tobytes()))


blame(os.getpid())
train()
