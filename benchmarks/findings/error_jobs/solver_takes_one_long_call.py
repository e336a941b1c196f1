"""A solver stays in one native call for about 45 s, and ends well."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

warnings.simplefilter("ignore", ConvergenceWarning)
random = np.random.default_rng(0)
# Columns that are nearly equal keep coordinate descent from converging early.
rows = random.normal(size=(2000, 1)) + 0.01 * random.normal(size=(2000, 500))
targets = rows @ random.normal(size=500)


def seconds_to_fit(passes):
    began = time.monotonic()
    Lasso(alpha=1e-9, tol=0, max_iter=passes).fit(rows, targets)
    return time.monotonic() - began


seconds = seconds_to_fit(round(45 * 5000 / seconds_to_fit(5000)))
print(f"fitted in {seconds:.0f} s")
