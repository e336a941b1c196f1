"""Keeps a thousand blocks of 10 kB in each way that needs no library, and more for each line."""

import asyncio
import collections
import functools
import io
import itertools
import logging.handlers
import multiprocessing
import os
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

listed, by_key, errors, records, unique = [], {}, [], [], set()
history = {"secret-loss": [], "secret-accuracy": []}
recent = collections.deque(maxlen=5000)
waiting, scheduled = queue.Queue(7000), asyncio.Queue()
sent = multiprocessing.get_context("fork").Queue()
sent.cancel_join_thread()
executor = ThreadPoolExecutor(1)
executor.submit((never := threading.Event()).wait)
text, raw, stream = "", bytearray(), io.BytesIO()
logging.getLogger("job").addHandler(logging.handlers.MemoryHandler(10**6, logging.CRITICAL))
counter = itertools.count()


def block():
    return b"secret" + os.urandom(9994)


@functools.cache
def unbounded(key):
    return block()


@functools.lru_cache(maxsize=4000)
def bounded(key):
    return block()


def with_default(item, seen=[]):  # noqa: B006
    seen.append(item)


def make_closure():
    kept = []
    return lambda item: kept.append(item)


def generate():
    buffer = []
    while True:
        yield buffer.append(block())


def fail(batch):
    raise ValueError


class Slotted:
    __slots__ = ("items", "unset")


class Link:
    def __init__(self, previous):
        self.previous, self.data = previous, block()


class Callback:
    def __init__(self):
        self.outputs = []


class Trainer:
    shared = []

    def __init__(self):
        self.outputs, self.callbacks, self.last = [], [Callback(), Callback()], None
        self.slotted = Slotted()
        self.slotted.items = []

    def fit(self):
        local, captured = [], []
        while True:
            for _ in range(1000):
                self.step(local, lambda item: captured.append(item))
            if not self.wait(self.outputs, local):
                return

    def wait(self, alias, other_alias):
        print(flush=True)
        return sys.stdin.readline()

    def step(self, local, capture):
        global text
        number = next(counter)
        lists = listed, recent, local, self.outputs, self.shared, self.slotted.items
        for each in (*lists, self.callbacks[1].outputs, history["secret-loss"]):
            each.append(block())
        for keep in (capture, remember, with_default, unique.add, raw.extend, stream.write):
            keep(block())
        for each in (waiting, scheduled, sent):
            each.put_nowait(block())
        by_key[f"secret-{number}"] = block()
        records.append({"step": number, "data": (block(), self.callbacks)})
        unbounded(number), bounded(number), next(generator), next(cycled)
        executor.submit(len, block())
        logging.getLogger("job").warning("%s", block())
        self.last = Link(self.last)
        try:
            fail(block())
        except ValueError as error:
            errors.append(error)
        if number % 1000 == 999:
            text += "secret" + "x" * 10**7


def in_thread():
    of_thread = [block() for _ in range(1000)]
    is_filled.set()
    never.wait()
    return of_thread


remember, generator, cycled = make_closure(), generate(), itertools.cycle(iter(block, None))
is_filled = threading.Event()
threading.Thread(target=in_thread).start()
is_filled.wait()
Trainer().fit()
os._exit(0)
