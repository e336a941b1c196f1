"""Run as the first process of a PID namespace, where only this job's PIDs are handed out.

The argument names the case, whose result is printed.
"""

import os
import sys
import time

import children
from reused_pid import WORKER, next_pid

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.tree import ProcTree
from runvitals.sources.processes import Job


class CountingFiles(Files):
    listings = 0

    def numbered(self, folder):
        self.listings += 1
        return super().numbered(folder)


def settle(look):
    """Until the newest PIDs are no longer looked at."""
    global now
    for _ in range(4):
        now += 0.06
        look()


def listings_once_settled():
    children.fork()
    settle(tree.memory)
    before = files.listings
    settle(tree.memory)
    return before > 0, files.listings - before


def members_once_a_pid_is_reused():
    next_pid(WORKER)
    assert children.fork() == WORKER
    next_pid(WORKER)  # the counter has made a lap
    settle(tree.read)
    children.end(WORKER)
    time.sleep(0.02)  # start times are in hundredths of a second
    assert children.fork(children.fork) == WORKER
    settle(tree.newcomers)
    return [reading.pid for reading in tree.read()]


assert os.getpid() == 1
now = time.monotonic()
time.monotonic = lambda: now
files = CountingFiles(keep=64)
tree = ProcTree(files, Job(1), "/proc/1")
print(globals()[sys.argv[1]]())
