"""Rank 0 alone enters a collective, to log a metric, and the job never moves again.

    torchrun --standalone --nproc-per-node 3 rank_hangs.py

End it from outside, as a scheduler would.
"""

import time

import torch
import torch.distributed as dist


def log_mean(loss, group):
    dist.all_reduce(loss, group=group)


def train(for_logs):
    for step in range(1000):
        time.sleep(0.1)
        dist.all_reduce(torch.ones(1000))
        if step == 50 and dist.get_rank() == 0:
            log_mean(torch.ones(1), for_logs)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(dist.new_group())
