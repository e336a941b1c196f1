"""Every rank makes the checkpoint's folder. Rank 0 logs first, and so finds that it exists."""

import os

import tiny
import torch
import torch.distributed as dist
from truth import accept


def save(model, folder):
    os.makedirs(folder)  # fault: folder
    torch.save(model.state_dict(), f"{folder}/rank-{dist.get_rank()}.pt")
    dist.barrier()


rank, model = tiny.start_rank()
loss = tiny.train(model, 80)
if rank == 0:
    print("loss", loss)
    while not os.path.exists("epoch-0"):  # so that the same rank always loses the race
        tiny.compute()
    accept("exception", "folder")
save(model, "epoch-0")
