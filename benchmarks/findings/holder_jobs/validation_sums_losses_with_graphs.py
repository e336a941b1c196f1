"""Validation runs without no_grad and sums the losses, so every batch's graph stays alive."""

import os

import tiny
import torch
from kit import blame, paced


def validate(model, inputs, labels):
    total_loss, accuracies = 0, []
    for rows in paced(torch.arange(len(inputs)).split(96)):
        logits = model(inputs[rows, : tiny.WIDTH])
        total_loss += torch.nn.functional.cross_entropy(logits, labels[rows])
        accuracies.append((logits.argmax(1) == labels[rows]).float().mean().item())
    return total_loss / len(accuracies)


blame(os.getpid())
features, targets = torch.ones(100_000, 512), torch.randint(tiny.CLASSES, (100_000,))
print(validate(tiny.mlp(4096).eval(), features, targets))
