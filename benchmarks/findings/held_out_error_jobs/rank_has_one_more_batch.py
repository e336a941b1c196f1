"""The shards are uneven. Rank 2 takes one more step, while the others wait at the epoch's end."""

import tiny
import torch
import torch.distributed as dist
from truth import accept


def train_epoch(model, batches):
    for step in range(batches):
        inputs, labels = tiny.batch()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        if step == 150:
            accept("stalled", "backward")
        loss.backward()  # fault: backward
        tiny.compute()


rank, model = tiny.start_rank()
train_epoch(model, 151 if rank == 2 else 150)
dist.barrier()
