"""A stand-in for CUDA's error: the job allowed itself a quarter of a card that is mostly free."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of 47.54 GiB of "
    "which 35.71 GiB is free. Including non-PyTorch memory, this process has 11.82 GiB memory in "
    "use. 11.88 GiB allowed; Of the allocated memory 11.27 GiB is allocated by PyTorch, and 96.41 "
    "MiB is reserved by PyTorch but unallocated. If reserved but unallocated memory is large try "
    "setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
