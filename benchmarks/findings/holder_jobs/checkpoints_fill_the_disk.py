"""Every checkpoint is kept, until one does not fit."""

import os
import pickle
from pathlib import Path

from kit import SMALL_DISK, blame, block, paced

blame(os.getpid())
weights = block(2)
for step in paced(seconds=120):
    if step % 25 == 24:
        with Path(SMALL_DISK, f"step-{step}.ckpt").open("wb") as file:
            pickle.dump({"step": step, "weights": weights}, file)
