"""One image is grey, so a worker cannot stack its batch. The error has no frame of ours."""

import os

import tiny
import torch
from torch.utils.data import DataLoader, Dataset
from truth import accept


class Images(Dataset):
    def __len__(self):
        return 2000

    def __getitem__(self, index):
        if index == 803:
            accept("exception", "loop")
            accept("exception", "loop", os.getppid())  # the parent raises it again
        return torch.zeros(1 if index == 803 else 3, 32, 32)


def train_epoch(model, loader):
    for _ in loader:  # fault: loop
        tiny.train(model)


if __name__ == "__main__":
    train_epoch(tiny.mlp(), DataLoader(Images(), batch_size=8, num_workers=2))
