"""The dataset caches each decoded image, in every worker, and has a million of them."""

import multiprocessing

import numpy as np
import tiny
import torch
from kit import blame, paced


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        self.labels = np.arange(1_000_000) % tiny.CLASSES
        self.decoded = {}

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        if index not in self.decoded:
            self.decoded[index] = np.full((256, 256, 3), index % 255, np.uint8)
        return self.decoded[index][0, : tiny.WIDTH, 0].astype(np.float32), self.labels[index]


model = tiny.mlp()
batches = iter(torch.utils.data.DataLoader(Photos(), 10, num_workers=2))
blame(*(worker.pid for worker in multiprocessing.active_children()))
for inputs, labels in paced(batches):
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
