"""One process multiplies matrices, with BLAS's default of a thread for every core."""

import numpy as np
from kit import during

matrix = np.random.default_rng(0).random((700, 700))
for _ in during(25):
    matrix @ matrix
