"""Position tables are cached in a default argument, and almost every length is new."""

import os

import torch
from kit import blame, paced


def positions(length, memo={}):  # noqa: B006
    if length not in memo:
        memo[length] = torch.arange(length)[:, None] * torch.logspace(0, -4, 128)
    return memo[length]


def transcribe():
    norms = []
    for step in paced():
        length = 2000 + step * 37 % 1000
        norms.append((torch.ones(length, 128) + positions(length)).norm().item())


blame(os.getpid())
transcribe()
