"""A rank correlation in a collection of metrics keeps all its inputs, in both ranks."""

import os

import torch
import torch.distributed as dist
from kit import blame, paced
from torchmetrics import MeanAbsoluteError, MetricCollection, SpearmanCorrCoef


def train(model):
    metrics = MetricCollection({"error": MeanAbsoluteError(), "spearman": SpearmanCorrCoef()})
    for _ in paced():
        depths = torch.rand(80_000, 1)
        estimates = model(depths)
        (estimates - depths).abs().mean().backward()
        metrics.update(estimates.detach().flatten(), depths.flatten())


dist.init_process_group("gloo")
pids = [None] * dist.get_world_size()
dist.all_gather_object(pids, os.getpid())
if dist.get_rank() == 0:
    blame(*pids)
train(torch.nn.Linear(1, 1))
dist.barrier()
dist.destroy_process_group()
