"""A damaged header gives a DataLoader worker a huge stride, and it segfaults in NumPy."""

import numpy as np
import tiny
from numpy.lib.stride_tricks import as_strided
from torch.utils.data import DataLoader, Dataset
from truth import accept


class Clips(Dataset):
    def __len__(self):
        return 4000

    def __getitem__(self, index):
        samples, hop = np.zeros(16_000, np.float32), 160
        if index == 1003:
            hop = 2**44
            accept("killed", "frames")
        frames = as_strided(samples, (90, 400), (4 * hop, 4))
        return frames * np.hanning(400)  # fault: frames


if __name__ == "__main__":
    model = tiny.mlp()
    for _ in DataLoader(Clips(), batch_size=8, num_workers=2):
        tiny.train(model)
