"""The loop logs a stand-in for ROCm's error at each long batch, skips it, and ends well."""

import logging

import tiny
import torch
from kit import paced


def forward(model, length):
    if length > 4000:
        raise torch.OutOfMemoryError(
            "HIP out of memory. Tried to allocate 7.63 GiB. GPU 0 has a total capacity of 23.98 "
            "GiB of which 4.10 GiB is free. Of the allocated memory 19.02 GiB is allocated by "
            "PyTorch, and 410.55 MiB is reserved by PyTorch but unallocated."
        )
    return model(tiny.batch()[0]).sum()


network = tiny.mlp()
for step in paced(seconds=10):
    try:
        forward(network, 8000 if step % 12 == 3 else 500).backward()
    except torch.OutOfMemoryError:
        logging.exception("skipping batch %d", step)
