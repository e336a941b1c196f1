"""A stand-in for CUDA's error: two other processes hold 68 of the card's 79 GiB."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 448.00 MiB. GPU 0 has a total capacity of 79.15 GiB of "
    "which 301.25 MiB is free. Process 3811207 has 51.30 GiB memory in use. Process 3902114 has "
    "17.02 GiB memory in use. Including non-PyTorch memory, this process has 10.51 GiB memory in "
    "use. Of the allocated memory 9.88 GiB is allocated by PyTorch, and 139.66 MiB is reserved by "
    "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
