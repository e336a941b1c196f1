"""Forked workers read a long list of dicts, and each count of references copies a page."""

import multiprocessing

import numpy as np
import torch
from kit import blame, paced

ROWS = 2000


class Detections(torch.utils.data.Dataset):
    def __init__(self):
        self.class_names = [f"class {number}" for number in range(1000)]
        self.anchors = np.ones((5_000_000, 4), np.float32)
        self.annotations = [
            {"file": f"train/{number:012}.jpg", "box": [number + side / 8 for side in range(4)]}
            for number in range(330 * ROWS)
        ]

    def __len__(self):
        return len(self.annotations)

    def __getitem__(self, index):
        row = self.annotations[index]
        return len(row["file"]) + max(row["box"])


batches = iter(torch.utils.data.DataLoader(Detections(), ROWS, num_workers=2))
blame(*(worker.pid for worker in multiprocessing.active_children()))
for batch in paced(batches):
    batch.mean()
