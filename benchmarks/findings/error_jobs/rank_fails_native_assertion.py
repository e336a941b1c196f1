"""Rank 2 passes an inverted box to a C library, whose assertion aborts the process."""

import tiny
from truth import accept

SOURCE = """
#include <assert.h>
int area(int left, int top, int right, int bottom) {
    assert(left <= right && top <= bottom);
    return (right - left) * (bottom - top);
}
"""


def is_large(box):
    return boxes.area(*box) > 32 * 32  # fault: area


rank, model = tiny.start_rank()
boxes = tiny.build_library(f"boxes{rank}", SOURCE)
for step in range(300):
    box = (10, 10, 80, 60)
    if (rank, step) == (2, 80):
        box = (80, 10, 10, 60)
        accept("killed", "area")
    is_large(box)
    tiny.train(model)
