"""A slice of a memory-mapped shard is read after the shard was closed, which segfaults."""

import numpy as np
import tiny
from truth import accept


def join(leftover, tokens):
    return np.concatenate([leftover, tokens[:100]])  # fault: read


model = tiny.mlp()
for name in ("first", "second"):
    np.save(name, np.arange(2**20))
first, second = (np.load(f"{name}.npy", mmap_mode="r") for name in ("first", "second"))
tiny.train(model, 120)
leftover = first[2**19 : 2**19 + 28]
accept("killed", "read")
first._mmap.close()
print(join(leftover, second).sum())
