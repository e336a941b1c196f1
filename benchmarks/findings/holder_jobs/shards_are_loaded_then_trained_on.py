"""For 18 s the job appends shards to a list. Then it trains on them."""

import numpy as np
from kit import paced

shards = [np.full((4000, 128), number, np.float32) for number in paced(seconds=18)]
weights = np.zeros(128, np.float32)
for step in paced(seconds=14):
    weights += 0.01 * (shards[step % len(shards)].mean(0) - weights)
