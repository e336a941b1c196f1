"""The dataset caches each image in a plain dict, which is complete after the first epoch."""

import itertools

import numpy as np
import torch
from kit import paced


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 1500

    def __getitem__(self, index):
        if index not in self.decoded:
            self.decoded[index] = np.full((256, 256, 3), index % 255, np.uint8)
        return self.decoded[index][:8, :8].astype(np.float32)


loader = torch.utils.data.DataLoader(Photos(), 10, shuffle=True)
for batch in paced(itertools.chain.from_iterable(itertools.repeat(loader))):
    batch.mean()
