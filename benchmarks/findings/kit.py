"""What the jobs of the suite are made with. A job is a function, run as the main process."""

import json
import os
import sys
import time

MIB = 2**20
JOBS = {}  # by name: the function, and the kind of its fault or None


def faulty(kind):
    return lambda job: JOBS.setdefault(job.__name__, (job, kind))[0]


healthy = faulty(None)


def blame(*pids, rate=None):
    """State the truth: the processes at fault and, for growth, the bytes or files a second."""
    with open(os.environ["SUITE_TRUTH"], "w") as file:
        json.dump({"pids": sorted(pids), "rate": rate}, file)


def steps(seconds, step_seconds=0.05):
    """Count steps at an even pace, whatever each one takes."""
    start = time.monotonic()
    for step in range(1, round(seconds / step_seconds) + 1):
        yield step
        time.sleep(max(0, start + step * step_seconds - time.monotonic()))


def block(mib):
    return b"x" * int(mib * MIB)


def main():
    JOBS[sys.argv[1]][0]()
