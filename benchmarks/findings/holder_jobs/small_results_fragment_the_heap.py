"""Tiny results are kept between large temporaries, whose space malloc then cannot use again.

The results come to well under 1% of the growth, and malloc_trim gives the rest back.
"""

import os

import torch
from kit import blame, paced


def classify():
    answers = []
    for _ in paced(step_seconds=0.05):
        scores = torch.ones(16, 16_000) * 2
        answers.append(scores.argmax(1))
    return torch.cat(answers)


blame(os.getpid())
classify()
