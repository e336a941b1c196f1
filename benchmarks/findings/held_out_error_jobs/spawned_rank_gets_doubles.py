"""Under torch's `spawn`, one of rank 1's shards was stored as float64."""

from pathlib import Path

import numpy as np
import tiny
import torch
from truth import accept


def train(rank, store):
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(tiny.mlp())
    for step in range(200):
        shard = np.ones((64, tiny.WIDTH), np.float32)
        if (rank, step) == (1, 80):
            shard = shard.astype(float)
            accept("exception", "forward")
        logits = model(torch.from_numpy(shard))  # fault: forward
        logits.square().mean().backward()
        tiny.compute()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, (Path("store").absolute().as_uri(),), nprocs=2)
