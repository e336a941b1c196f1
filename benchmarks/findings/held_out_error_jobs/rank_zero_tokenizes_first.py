"""Rank 0 fills a cache in silence for 20 s, in pure Python, while the other waits for it."""

import time
from collections import Counter

import tiny
import torch.distributed as dist

rank, model = tiny.start_rank()
tiny.train(model, 30)
if rank == 0:
    end, vocabulary = time.monotonic() + 20, Counter()
    while time.monotonic() < end:
        vocabulary.update(("a few words of text " * 1000).split())
dist.barrier()
tiny.train(model, 60)
dist.destroy_process_group()
