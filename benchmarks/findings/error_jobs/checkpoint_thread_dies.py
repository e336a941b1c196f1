"""The saving thread cannot pickle a lambda. The main thread joins it, and misses the file."""

import os
import pickle
import threading
from pathlib import Path

import tiny
from truth import accept


def save(state, path):
    data = pickle.dumps(state)  # fault: pickle
    Path(path).write_bytes(data)


model = tiny.mlp()
tiny.train(model, 100)
state = {"weights": model.state_dict(), "schedule": lambda step: 0.99**step}
saver = threading.Thread(target=save, args=(state, "last.partial"))
accept("exception", "pickle")
saver.start()
tiny.train(model, 30)
saver.join()
os.replace("last.partial", "last.pkl")
