"""A DataLoader worker of the last rank opens a JPEG that was cut short."""

import io
import os

import numpy as np
import tiny
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from truth import accept


class Photos(Dataset):
    def __init__(self, cut):
        file = io.BytesIO()
        Image.effect_noise((96, 96), 50).save(file, "JPEG")
        self.jpeg, self.cut = file.getvalue(), cut

    def __len__(self):
        return 2000

    def __getitem__(self, index):
        jpeg = self.jpeg
        if index == self.cut:
            jpeg = jpeg[: len(jpeg) // 2]
            accept("exception", "decode")
            accept("exception", "decode", os.getppid())  # the rank raises it again
        image = Image.open(io.BytesIO(jpeg)).convert("RGB")  # fault: decode
        return np.array(image)


if __name__ == "__main__":
    rank, model = tiny.start_rank()
    for _ in DataLoader(Photos(cut=650 if rank == 2 else None), batch_size=8, num_workers=2):
        tiny.train(model)
