"""A stand-in for CUDA's older text: a search index in the same process holds 19 of 32 GiB."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 786.00 MiB. GPU 1 has a total capacty of 31.74 GiB of "
    "which 419.12 MiB is free. Including non-PyTorch memory, this process has 31.32 GiB memory in "
    "use. Of the allocated memory 11.64 GiB is allocated by PyTorch, and 228.90 MiB is reserved by "
    "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
    "max_split_size_mb to avoid fragmentation."
)
