"""An exact AUROC keeps every pixel's score and label, and the loop never resets it."""

import os

import torch
from kit import blame, paced
from torchmetrics.classification import BinaryAccuracy, BinaryAUROC


class Evaluator:
    def __init__(self):
        self.model = torch.nn.Conv2d(1, 1, 3, padding=1)
        self.auroc, self.accuracy = BinaryAUROC(), BinaryAccuracy()

    @torch.no_grad()
    def run(self):
        for _ in paced():
            images = torch.rand(2, 1, 224, 224)
            scores, masks = self.model(images).sigmoid(), (images > 0.5).long()
            self.auroc.update(scores, masks)
            self.accuracy.update(scores, masks)
        print(self.accuracy.compute())


blame(os.getpid())
Evaluator().run()
