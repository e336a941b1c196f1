"""Accelerate's finder prints and handles three stand-ins for CUDA's error. Then the job trains."""

import traceback

import tiny
import torch
from accelerate.utils import find_executable_batch_size
from kit import paced

sizes = iter([256, 128, 64])


def forward(size):
    if size > 64:
        raise torch.OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {size / 32:.2f} GiB. GPU 0 has a total "
            "capacity of 23.64 GiB of which 2.91 GiB is free. Including non-PyTorch memory, this "
            "process has 20.72 GiB memory in use. Of the allocated memory 20.11 GiB is allocated "
            "by PyTorch, and 161.20 MiB is reserved by PyTorch but unallocated."
        )
    return model(tiny.batch(size)[0])


@find_executable_batch_size(starting_batch_size=512, reduce_batch_size_fn=lambda: next(sizes))
def train(size):
    try:
        for _ in paced(seconds=8):
            forward(size).sum().backward()
    except torch.OutOfMemoryError:
        traceback.print_exc()
        raise


model = tiny.mlp()
train()
