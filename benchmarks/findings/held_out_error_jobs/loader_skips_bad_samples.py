"""Workers print a traceback for each bad sample and take the next. Each epoch is cut short."""

import io
import itertools
import traceback

import numpy as np
import tiny
from torch.utils.data import DataLoader, Dataset


class Features(Dataset):
    def __len__(self):
        return 2000

    def __getitem__(self, index):
        file = io.BytesIO()
        if index % 211:
            np.save(file, np.ones(tiny.WIDTH))
        try:
            return np.load(io.BytesIO(file.getvalue()))
        except EOFError:
            traceback.print_exc()
            return self[index + 1]


if __name__ == "__main__":
    model, loader = tiny.mlp(), DataLoader(Features(), batch_size=8, num_workers=2)
    for _ in range(3):
        for _ in itertools.islice(loader, 80):
            tiny.train(model)
