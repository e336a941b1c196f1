"""Rank 0 writes a checkpoint to slow storage for 45 s, while the others wait at a barrier."""

import os
import time

import tiny
import torch
import torch.distributed as dist


def save_shards(model):
    for shard in range(90):
        with open(f"shard-{shard}.pt", "wb") as file:
            torch.save([model.state_dict(), torch.zeros(2**17)], file)
            file.flush()
            os.fsync(file.fileno())
        time.sleep(0.5)  # stands in for the storage's latency


rank, model = tiny.start_rank()
tiny.train(model, 150)
if rank == 0:
    save_shards(model)
dist.barrier()
tiny.train(model, 50)
dist.destroy_process_group()
