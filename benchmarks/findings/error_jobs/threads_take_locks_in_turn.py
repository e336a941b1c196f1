"""The learner and the thread that fills its replay buffer take two locks in opposite orders."""

import threading
import time

import tiny
from truth import accept

weights_lock, buffer_lock = threading.Lock(), threading.Lock()
updating, collecting = threading.Event(), threading.Event()


def collect():
    updating.wait()
    with buffer_lock:
        collecting.set()
        with weights_lock:  # fault: collector
            model(tiny.batch()[0])


def update():
    with weights_lock:
        updating.set()
        collecting.wait()
        with buffer_lock:  # fault: learner
            tiny.train(model)


def heartbeat():
    while True:
        time.sleep(1)


model = tiny.mlp()
threading.Thread(target=heartbeat, daemon=True).start()
threading.Thread(target=collect, daemon=True).start()
tiny.train(model, 250)
accept("stalled", "learner")
accept("stalled", "collector")
update()
