"""A C library allocates scratch space at each call and never frees it."""

import os

import tiny
import torch
from kit import blame, paced

SOURCE = """
#include <stdlib.h>
#include <string.h>
int decode(int size) {
  char *rows = malloc(size);
  memset(rows, 1, size);
  return rows[size - 1];
}
"""


def train(decoder):
    model, images, losses = tiny.mlp(), torch.ones(30_000, 1024), []
    for step in paced():
        for _ in range(16):
            decoder.decode(80_000)
        losses.append(model(images[step, : tiny.WIDTH]).sum().item())


blame(os.getpid())
train(tiny.build_library("decoder", SOURCE))
