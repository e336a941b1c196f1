"""A stand-in for ROCm's error: 3.4 GiB is refused while 19 are reserved but unused."""

import os

import tiny
import torch
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise torch.OutOfMemoryError(
    "HIP out of memory. Tried to allocate 3.38 GiB. GPU 2 has a total capacity of 63.98 GiB of "
    "which 1.12 GiB is free. Of the allocated memory 42.96 GiB is allocated by PyTorch, with "
    "210.00 MiB allocated in private pools (e.g., HIP Graphs), and 19.21 GiB is reserved by "
    "PyTorch but unallocated. If reserved but unallocated memory is large try setting "
    "PYTORCH_HIP_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
