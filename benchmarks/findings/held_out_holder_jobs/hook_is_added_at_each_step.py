"""Each prompt adds a steering hook that is never removed, and each hook keeps its vectors."""

import os

import tiny
import torch
from kit import blame, paced


def steer(layer, directions):
    def add_direction(module, inputs, output):
        return output + 1e-4 * directions[0]

    layer.register_forward_hook(add_direction)


@torch.no_grad()
def sweep(model):
    effects = []
    for _ in paced():
        steer(model[0], torch.rand(1200, 256))
        effects.append(model(tiny.batch(4)[0]).mean().item())


blame(os.getpid())
sweep(tiny.mlp())
