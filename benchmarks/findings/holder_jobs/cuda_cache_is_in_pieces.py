"""A stand-in for CUDA's oldest text: 1.5 GiB is refused while 5.6 are reserved but unused."""

import os

import tiny
from kit import blame

blame(os.getpid())
tiny.train(tiny.mlp(), 40)
raise RuntimeError(
    "CUDA out of memory. Tried to allocate 1.53 GiB (GPU 0; 15.78 GiB total capacity; 8.71 GiB "
    "already allocated; 612.75 MiB free; 14.31 GiB reserved in total by PyTorch) If reserved "
    "memory is >> allocated memory try setting max_split_size_mb to avoid fragmentation.  See "
    "documentation for Memory Management and PYTORCH_CUDA_ALLOC_CONF"
)
