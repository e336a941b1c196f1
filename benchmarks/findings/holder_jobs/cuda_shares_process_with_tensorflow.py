"""A stand-in for CUDA's error: an input pipeline in the same process took most of the card."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 196.00 MiB. GPU 0 has a total capacity of 23.64 GiB of "
    "which 88.50 MiB is free. Including non-PyTorch memory, this process has 23.54 GiB memory in "
    "use. Of the allocated memory 1.21 GiB is allocated by PyTorch, and 37.12 MiB is reserved by "
    "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
