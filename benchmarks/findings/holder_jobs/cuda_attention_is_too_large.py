"""A stand-in for CUDA's error: one long sequence asks for more than the whole card."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 64.00 GiB. GPU 0 has a total capacity of 39.39 GiB of "
    "which 23.87 GiB is free. Including non-PyTorch memory, this process has 15.51 GiB memory in "
    "use. Of the allocated memory 14.62 GiB is allocated by PyTorch, and 402.37 MiB is reserved by "
    "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
