"""Each loader worker caches at most 800 clips, 390 MiB, and has about 500 at the end."""

import functools

import numpy as np
import torch
from kit import paced


class Clips(torch.utils.data.Dataset):
    def __init__(self):
        self.load = functools.lru_cache(800)(self.decode)

    def decode(self, index):
        return np.full(128_000, index, np.float32)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return self.load(index)[:400].copy()


for batch in paced(torch.utils.data.DataLoader(Clips(), 3, shuffle=True, num_workers=2)):
    batch.mean()
