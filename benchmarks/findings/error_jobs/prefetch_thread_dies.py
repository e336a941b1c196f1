"""The thread that fills the queue raises, and the main thread waits on the queue for ever."""

import queue
import threading

import numpy as np
import tiny
from truth import accept


def collate(clips):
    return np.stack(clips)  # fault: stack


def prefetch(batches):
    for number in range(1000):
        clips = [np.zeros(1600) for _ in range(8)]
        if number == 200:
            clips[5] = clips[5][:1234]
            accept("exception", "stack")
        batches.put(collate(clips))
    batches.put(None)


model, batches = tiny.mlp(), queue.Queue(4)
threading.Thread(target=prefetch, args=(batches,), daemon=True).start()
while batches.get() is not None:
    tiny.train(model)
