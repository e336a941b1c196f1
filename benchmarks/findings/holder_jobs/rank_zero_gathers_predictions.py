"""Rank 0 gathers every rank's predictions at each step, for a report at the end of training."""

import os

import tiny
import torch
import torch.distributed as dist
from kit import blame, paced


def train(rank, model):
    all_predictions, losses, clock = [], [], paced()
    while True:
        inputs, labels = tiny.batch(32)
        logits = model(inputs)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        loss.backward()
        losses.append(loss.item())
        parts = [torch.empty_like(logits) for _ in range(2)] if rank == 0 else None
        dist.gather(logits.detach(), parts)
        if rank == 0:
            all_predictions.extend(parts)
        is_over = torch.tensor(int(next(clock, None) is None))
        dist.all_reduce(is_over)
        if is_over:
            return


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    blame(os.getpid())
train(dist.get_rank(), torch.nn.parallel.DistributedDataParallel(tiny.mlp(16, outputs=4096)))
dist.destroy_process_group()
