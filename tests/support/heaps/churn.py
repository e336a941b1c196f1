"""Drops and changes all that it has, for ever. Each line is answered with what has gone wrong."""

import collections
import functools
import os
import select
import sys
import threading
import time
import weakref

faults = set()
kept = [bytes(10_000) + b"%d" % n for n in range(1000)]


class Item:
    def __init__(self):
        self.data = [bytearray(2000), {"inner": [1.5]}]

    def __del__(self):
        if threading.get_ident() != threading.main_thread().ident:
            faults.add("a finalizer ran on another thread")


def generate(item):
    yield item.data


def fail(item):
    raise ValueError


def one_round(number):
    global shared
    items = [Item() for _ in range(number % 70)]
    shared = random_container = [list, collections.deque, set, tuple, dict.fromkeys][number % 5](
        items
    )
    generator, cache = generate(Item()), functools.lru_cache(number % 3 or None)(lambda _: Item())
    next(generator), cache(1), cache(2)
    try:
        fail(Item())
    except ValueError as error:
        caught = error
    generator.close()
    caught.__traceback__.tb_next.tb_frame.clear()
    caught = shared = None
    cache.cache_clear()
    return [weakref.ref(each) for each in random_container]


def hold_much():
    much = [[[[n] for n in range(30)] for _ in range(30)] for _ in range(30)]
    threading.Event().wait()
    return much


def trace(frame, event, argument):
    return trace


sys.setswitchinterval(1e-5)
if "traced" in sys.argv:
    sys.settrace(trace)
if "audited" in sys.argv:
    sys.addaudithook(lambda event, arguments: None)
if "slow" in sys.argv:  # each read of a frame's variable takes a while
    sys.addaudithook(lambda event, _: event == "sys._current_frames" and time.sleep(0.001))
    threading.Thread(target=hold_much, daemon=True).start()
print(flush=True)
for number in range(10**12):
    if any(each() for each in one_round(number)):
        faults.add("an object outlived its last use")
    if "forking" in sys.argv and number % 50 == 0:
        os.waitpid(os.fork() or os._exit(0), 0)
    if select.select([0], [], [], 0)[0]:
        if not sys.stdin.readline():
            break
        print(sorted(faults), flush=True)
