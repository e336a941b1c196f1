"""Each puts the job where a careless read would harm it. Lines are answered with the faults."""

import functools
import sys
import threading

faults = set()


def note(fault):
    if threading.get_ident() not in threading._active:
        faults.add(fault)


class Item:
    def __del__(self):
        note("a finalizer ran on the probe's thread")


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def running_generators():
    """In one of them, Python 3.11 takes a call's cache for the sign of a `yield from`."""

    def generate(calls):
        turns, wait = threading.Semaphore(calls), threading.Event().wait
        call = functools.partial(lambda: turns.acquire(False) or (ready.release(), wait()))
        while True:
            call()
        yield

    def outer():
        yield from inner()

    def inner():
        kept = [bytes(10_000) + b"%d" % n for n in range(1000)]
        yield len(kept)

    ready, generators = threading.Semaphore(0), []
    for calls in range(56, 88):
        generate.__code__ = generate.__code__.replace()  # so that each has caches of its own
        generators.append(generate(calls))
    for generator in generators:
        in_background(next, generator)
        ready.acquire()
    global suspended
    next(suspended := outer())
    return generators


def dropped_cache():
    """`cache_info` calls Python code, in which the job gets its turn."""

    def drop(cls, *fields):
        caches.clear()
        return tuple.__new__(cls, fields)

    caches = [functools.lru_cache(lambda: Item())]
    caches[0]()
    functools._CacheInfo.__new__ = drop
    return caches


def keys_as_attributes():
    class Settings(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            setattr(self, key, value)

    settings = Settings()
    for number in range(200):
        settings[f"secret{number}"] = [bytes(100_000)]
    return settings


def changing_tensors():
    """A variable is a plain tensor as the walk sees it, and another kind when it is read."""
    import torch

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_, **__):
            note("__torch_dispatch__ ran")
            return torch.strided

    def swap(event, arguments):
        if event == "object.__getattr__" and arguments[0] is swap:
            objects[1] = wrapper

    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (1,), dispatch_layout=True)
    assert wrapper.layout is torch.strided  # a first dispatch imports more, which our thread cannot
    objects = [swap, torch.ones(1)]  # the walk sees both, and then reads the function first
    sys.addaudithook(swap)
    return objects


def replaced_storage():
    """The thread stands where it might be in `set_` or `detach_`, which work without the GIL."""
    import torch

    def replace():
        ready.set()
        never.acquire()
        tensor.detach_().set_()

    tensor = torch.ones(250_000, requires_grad=True)
    for _ in range(100):
        tensor = tensor + 1
    ready, never = threading.Event(), threading.Lock()
    never.acquire()
    in_background(replace)
    ready.wait()
    return tensor


def running_sum():
    """torch frees by recursion each node that Python has seen, which can overflow the stack."""
    import gc

    import torch

    total = torch.ones(1, requires_grad=True)
    for _ in range(5000):
        total = total + 1
    print(flush=True)
    for _ in sys.stdin:
        print(sum(type(each).__name__ == "AddBackward0" for each in gc.get_objects()), flush=True)
    sys.exit()


def many_free_chunks():
    blocks = [bytes(600) for _ in range(600_000)]
    del blocks[::2]
    return blocks


held = globals()[sys.argv[1]]()
print(flush=True)
for _ in sys.stdin:
    print(sorted(faults), flush=True)
