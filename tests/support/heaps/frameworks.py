"""Keeps memory in the ways of real libraries. It greets with the PID of a DataLoader's worker."""

import os
import sys
import threading
import warnings

import matplotlib
import numpy as np
import pandas as pd
import torch
import torchmetrics
from PIL import Image

matplotlib.use("Agg")
import matplotlib.pyplot as plt

warnings.simplefilter("ignore")
torch.set_num_threads(1)
sprung = []


def note(name):
    if threading.current_thread() is not threading.main_thread():
        sprung.append(name)


def block():
    return torch.ones(25, 1000)


class Watched(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        note(function)
        return super().__torch_function__(function, types, arguments, keywords)


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        options = {"dispatch_device": True, "dispatch_layout": True}
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, **options)

    def __init__(self, inner):
        self.inner = inner

    @classmethod
    def __torch_dispatch__(cls, function, *_, **__):
        note(function)


class WatchedArray(np.ndarray):
    nbytes = base = dtype = property(lambda _: note("a property of an array"))

    def __array_finalize__(self, _):
        note("__array_finalize__")


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.samples = [(f"image-{n}.png", n + 1000) for n in range(100_000)]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return os.getpid()


def watch(module):
    activations = []
    module.register_forward_hook(lambda _, __, out: activations.append(block()))


def train(batches):
    model = torch.nn.Sequential()
    model.add_module("head", torch.nn.Linear(4, 4))
    watch(model.head)
    metric = torchmetrics.CatMetric()
    tensors, rows, corners, aliases, arrays, slices, bridged = [], [], [], [], [], [], []
    frames, images, losses, watched, wrapped, watched_arrays, unreal = [], [], [], [], [], [], []
    total = long_total = 0
    one = torch.ones(2500, 1000)
    for _ in range(100):
        with torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: note("unpack")):
            loss = model(torch.ones(4)).square().sum()
        total += loss
        losses.append(loss)
        model.register_forward_pre_hook(lambda *_: None)
        metric.update(block().flatten())
        tensors.append(block())
        rows.extend(block())
        corners.append(block()[0, 0])
        aliases.append(one.detach())
        arrays.append(np.ones(12_500))
        slices.append(np.ones(12_500)[:10])
        bridged.append(block().numpy())
        frames.append(pd.DataFrame(np.ones((1250, 10))))
        images.append(Image.new("RGB", (250, 100)))
        watched.append(block().as_subclass(Watched))
        wrapped.append(Wrapper(block()))
        watched_arrays.append(np.ones(12_500).view(WatchedArray))
        unreal += [torch.empty(10**6, device="meta"), torch.eye(2).to_sparse()]
    for _ in range(10_000):
        long_total = long_total + model.head.bias.sum()
    del one
    table, mapped = pd.DataFrame(np.ones((125_000, 10))), np.memmap(sys.executable, mode="r")  # noqa: F841
    for _ in range(40):
        plt.figure()
    print(next(batches).item(), flush=True)
    for _ in sys.stdin:
        print(sprung, flush=True)


train(iter(torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context="fork")))
