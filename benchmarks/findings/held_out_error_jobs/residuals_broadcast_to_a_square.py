"""A column minus a row makes a square, too large for any address space to hold."""

import numpy as np
from truth import accept


def mean_squared_error(predictions, targets):
    return np.mean((predictions - targets) ** 2)  # fault: subtract


rows = np.random.default_rng(0).normal(size=(6_000_000, 1))
targets, weight = 3 * rows[:, 0], np.zeros(1)
for _ in range(40):
    weight -= 0.1 * rows.T @ (rows @ weight - targets) / len(rows)
accept("exception", "subtract")
print(mean_squared_error(rows * weight, targets))
