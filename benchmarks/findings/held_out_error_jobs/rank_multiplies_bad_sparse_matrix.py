"""One graph on rank 1 keeps a node's global id as an index. SciPy does not check, and segfaults."""

import numpy as np
import tiny
from scipy.sparse import csr_array
from truth import accept


def propagate(neighbours, features):
    adjacency = csr_array((np.ones(3), neighbours, [0, 1, 2, 3]), shape=(3, 3))
    return adjacency @ features  # fault: multiply


rank, model = tiny.start_rank()
for step in range(300):
    neighbours = [1, 2, 0]
    if (rank, step) == (1, 80):
        neighbours[2] = 2**50
        accept("killed", "multiply")
    propagate(neighbours, np.ones((3, tiny.WIDTH)))
    tiny.train(model)
