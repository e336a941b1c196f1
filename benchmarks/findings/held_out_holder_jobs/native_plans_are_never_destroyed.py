"""A C library maps a plan for each call, and the binding never destroys one."""

import collections
import os

import numpy as np
import tiny
from kit import blame, paced

SOURCE = """
#include <string.h>
#include <sys/mman.h>
int make_plan(int size) {
  char *plan = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(plan, 1, size);
  return plan[0];
}
"""


class Resampler:
    def __init__(self):
        self.library = tiny.build_library("plans", SOURCE)
        self.recent = collections.deque(maxlen=20)
        self.log = []

    def run(self):
        for step in paced():
            self.library.make_plan(1_200_000)
            self.recent.append(np.ones(100_000))
            self.log.append({"step": step, "peak": self.recent[-1][:64].copy()})


blame(os.getpid())
Resampler().run()
