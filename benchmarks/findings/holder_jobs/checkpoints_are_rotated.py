"""The last three checkpoints are kept. With the next one, they take two thirds of the disk."""

import pickle
from pathlib import Path

from kit import SMALL_DISK, block, paced

weights, saved = block(8), []
for step in paced(seconds=60):
    if step % 50 == 49:
        saved.append(Path(SMALL_DISK, f"step-{step}.ckpt"))
        with saved[-1].open("wb") as file:
            pickle.dump({"step": step, "weights": weights}, file)
        if len(saved) > 3:
            saved.pop(0).unlink()
