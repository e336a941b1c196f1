"""A figure is made for each evaluation, and pyplot keeps each one until it is closed."""

import os

import matplotlib.pyplot as plt
import numpy as np
from kit import blame, paced


def plot_attention(weights):
    _, axes = plt.subplots()
    axes.imshow(weights)


blame(os.getpid())
plt.switch_backend("agg")
entropies = []
for step in paced(step_seconds=0.4):
    attention = np.random.default_rng(step).random((700, 700))
    entropies.append(attention.std())
    plot_attention(attention)
