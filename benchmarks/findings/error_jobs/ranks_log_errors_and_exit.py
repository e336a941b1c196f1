"""Rank 1 has an empty bucket. Each rank, victims too, prints its error and exits with 1."""

import sys
import traceback

import tiny
import torch
import torch.distributed as dist
from torch.nn.utils.rnn import pad_sequence
from truth import accept


def next_batch(lengths):
    sequences = [torch.ones(length) for length in lengths if length <= 512]
    return pad_sequence(sequences, batch_first=True)  # fault: pad


def train(rank, model):
    for step in range(300):
        lengths = [120, 300, 600]
        if (rank, step) == (1, 80):
            lengths = [700, 900, 640]
            accept("exception", "pad")
        next_batch(lengths)
        tiny.train(model)


rank, model = tiny.start_rank()
try:
    train(rank, model)
except Exception:
    print(f"rank {rank} failed:\n{traceback.format_exc()}", file=sys.stderr)
    sys.exit(1)
finally:
    dist.destroy_process_group()
