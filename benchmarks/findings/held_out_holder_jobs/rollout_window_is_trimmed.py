"""A plain list of rollouts is cut to its last 140, which it has after 14 s."""

import numpy as np
from kit import paced

rollouts, returns = [], []
for step in paced():
    rollouts.append(np.full((2048, 192), step, np.float32))
    del rollouts[:-140]
    returns.append(rollouts[step % len(rollouts)].mean())
