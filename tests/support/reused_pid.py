"""Run as the first process of a PID namespace: a job whose worker's PID goes to a stranger.

The argument is where the namespace's PID counter stands meanwhile. It prints how many workers
log_items() gives before and after.
"""

import os
import resource
import sys
import time
from pathlib import Path

import children

import runvitals

WORKER = 500


def next_pid(pid):
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))


def count_workers():
    return sum(item.tag.endswith("/rss") for item in runvitals.log_items()) - 1


def job():
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))  # too few to keep a worker's file open
    count_workers()
    next_pid(WORKER)
    assert children.fork() == WORKER
    next_pid(int(sys.argv[1]))
    for _ in range(4):  # until the tree is no longer walked
        time.sleep(0.06)
        before = count_workers()
    children.end(WORKER)
    next_pid(WORKER - 1)
    children.fork_and_wait(children.fork)  # an orphan is no part of the job
    assert Path(f"/proc/{WORKER}").exists()
    print(before, count_workers(), flush=True)


if __name__ == "__main__":
    assert os.getpid() == 1
    children.fork_and_wait(job)
