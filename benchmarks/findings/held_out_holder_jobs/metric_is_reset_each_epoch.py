"""An exact average precision keeps its inputs for 10 s at a time, and is reset at each epoch."""

import torch
from kit import paced
from torchmetrics.classification import BinaryAveragePrecision

precision = BinaryAveragePrecision()
for _ in range(3):
    for _ in paced(seconds=10):
        scores = torch.rand(100_000)
        precision.update(scores, (scores > 0.5).long())
    precision.reset()
