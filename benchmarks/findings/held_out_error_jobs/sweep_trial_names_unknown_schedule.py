"""A sweep runs each trial as a command with `check`, and the third names no known schedule."""

import math
import subprocess
import sys

from truth import accept

SCHEDULES = {"linear": lambda done: 1 - done, "cosine": lambda done: math.cos(done * math.pi / 2)}


def trial(name):
    if name not in SCHEDULES:
        accept("exception", "lookup")
    schedule = SCHEDULES[name]  # fault: lookup
    print(name, sum(schedule(step / 5e6) for step in range(5_000_000)))


if sys.argv[1:]:
    trial(sys.argv[1])
else:
    for name in ("linear", "cosine", "one_cycle"):
        subprocess.run([sys.executable, __file__, name], check=True)
