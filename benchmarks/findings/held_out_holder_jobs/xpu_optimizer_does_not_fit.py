"""A stand-in for XPU's error: the job's own tensors fill the card at the first step."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "XPU out of memory. Tried to allocate 500.00 MiB. GPU 0 has a total capacity of 15.11 GiB of "
    "which 212.40 MiB is free. Of the allocated memory 14.58 GiB is allocated by PyTorch, and "
    "71.33 MiB is reserved by PyTorch but unallocated. Please use `empty_cache` to release all "
    "unoccupied cached memory."
)
