"""Rank 1 asks a C sampler for an item that a user has not seen, and the user has seen them all."""

import tiny
from truth import accept

SOURCE = """
#include <stdlib.h>
int sample_unseen(const char *seen, int count) {
    int item;
    do item = rand() % count; while (seen[item]);
    return item;
}
"""


def negative_for(seen):
    return sampler.sample_unseen(seen, len(seen))  # fault: sample


rank, model = tiny.start_rank()
sampler = tiny.build_library(f"sampler{rank}", SOURCE)
for step in range(1000):
    seen = bytes([1, 0] * 50)
    if (rank, step) == (1, 150):
        seen = bytes([1] * 100)
        accept("stalled", "sample")
    negative_for(seen)
    tiny.train(model)
