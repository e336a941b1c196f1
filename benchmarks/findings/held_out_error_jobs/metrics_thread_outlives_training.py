"""Training ends, but nobody stops the metrics thread, so the interpreter never exits."""

import queue
import threading

import numpy as np
from truth import accept


def write_metrics(metrics):
    with open("metrics.txt", "w") as file:
        while True:
            loss = metrics.get()  # fault: get
            print(loss, file=file, flush=True)


metrics, rows = queue.Queue(), np.random.default_rng(0).normal(size=(600, 600))
threading.Thread(target=write_metrics, args=(metrics,)).start()
for _ in range(600):
    metrics.put((rows @ rows).mean())
print("training is done", flush=True)
accept("stalled", "get")
