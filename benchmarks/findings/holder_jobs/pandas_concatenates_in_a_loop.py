"""Each poll's rows are concatenated to one frame, which is a new object every time."""

import os

import numpy as np
import pandas as pd
from kit import blame, paced


def poll(number):
    return pd.DataFrame(np.full((50_000, 8), float(number)), columns=list("abcdefgh"))


def monitor():
    reference = pd.DataFrame(np.ones((1_500_000, 8)), columns=list("abcdefgh"))
    expected, combined = reference.mean(), poll(0)
    for number in paced(step_seconds=0.5):
        combined = pd.concat([combined, poll(number)], ignore_index=True)
        print((combined.tail(1000).mean() - expected).abs().max())


blame(os.getpid())
monitor()
