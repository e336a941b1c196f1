"""Two folds train at once, and each sets torch to use half of the cores."""

import multiprocessing
import os

import torch
from kit import during


def train_fold():
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // 2))
    layer, inputs = torch.nn.Linear(768, 768), torch.ones(512, 768)
    for _ in during(25):
        layer(inputs).sum().backward()


folds = [multiprocessing.Process(target=train_fold) for _ in range(2)]
for fold in folds:
    fold.start()
for fold in folds:
    fold.join()
