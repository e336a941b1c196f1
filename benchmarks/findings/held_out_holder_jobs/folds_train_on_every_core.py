"""Five folds train at once, and each sets torch to use every core."""

import multiprocessing
import os

import torch
from kit import blame, during


def train_fold():
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    layer, inputs = torch.nn.Linear(768, 768), torch.ones(512, 768)
    for _ in during(30):
        layer(inputs).sum().backward()


folds = [multiprocessing.Process(target=train_fold) for _ in range(5)]
for fold in folds:
    fold.start()
blame(*(fold.pid for fold in folds))
for fold in folds:
    fold.join()
