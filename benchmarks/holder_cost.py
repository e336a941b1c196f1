"""What a walk for holders costs a job that has 10 million objects, and a fork of that job.

The job spins in Python and notes its longest pause. A pause counts only as far as the probe's
thread used a core in it, so that the machine's other work is left out. The share of time is that
of a walk every 10 s. It fails if a figure misses its target, or if the walk misses the heap.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.probe.client import ask_for_holders

WALKS, PERIOD_SECONDS = 10, 10
MOST_PAUSE_SECONDS, MOST_SHARE, MOST_BYTES = 0.02, 0.005, 20 * 2**20
SHAPES = ["flat", "nested", "linked", "records"]

JOB = """
import gc, itertools, os, select, sys, time

class Link:
    __slots__ = "previous", "value"

def flat(count):
    return [n + 0.5 for n in range(count)]

def nested(count):
    if count <= 10:
        return {key: key + 0.5 for key in range(count)}
    return {key: nested(count // 10) for key in range(10)}

def linked(count):
    last = None
    for n in range(count // 2):
        link = Link()
        link.previous, link.value, last = last, n + 0.5, link
    return last

def records(count):
    return {str(n): (n + 0.5, [n + 1.5]) for n in range(count // 5)}

def spin():
    print(os.getpid(), flush=True)
    longest, others = 0, time.process_time() - time.thread_time()
    rounds = itertools.count()
    while True:
        started = time.perf_counter()
        for _ in range(2000):
            pass
        before, others = others, time.process_time() - time.thread_time()
        longest = max(longest, min(time.perf_counter() - started, others - before))
        if next(rounds) % 2000 == 0 and select.select([0], [], [], 0)[0]:  # it lets go of the GIL
            os.read(0, 1)
            print(longest, flush=True)
            return

def main():
    gc.disable()
    heap = globals()[sys.argv[1]](int(sys.argv[2]))
    if child := os.fork():
        os.waitpid(child, 0)
    spin()
    os._exit(0)

main()
"""


def private_bytes(pid):
    """In a fork, this gains each page that is copied."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_Dirty"))


def measure(title, job, folders, objects):
    pid = int(job.stdout.readline())
    before = private_bytes(pid)
    censuses = [ask_for_holders([pid], folders, 60)[pid] for _ in range(WALKS)]
    added = private_bytes(pid) - before
    print(file=job.stdin, flush=True)
    pause = float(job.stdout.readline())
    seconds = statistics.mean(each.cpu_seconds for each in censuses)
    largest, share = censuses[-1].holders[0], seconds / PERIOD_SECONDS
    print(
        f"| {title} | {pause * 1e3:.1f} ms | {seconds * 1e3:.0f} ms | {share:.2%} "
        f"| {added / 2**20:.1f} MiB | {largest.objects:,} |",
        flush=True,
    )
    is_found = largest.path == "heap" and 0.7 < largest.objects / objects < 1.3
    return is_found and pause < MOST_PAUSE_SECONDS and share < MOST_SHARE and added < MOST_BYTES


def main(shapes, objects):
    channel = Channel.create(probe=True)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {VARIABLE: channel.path}
    print("| Heap | Longest pause | CPU for a walk | Share of time | Memory added | Objects told |")
    print("|---|---|---|---|---|---|")
    results = []
    try:
        for shape in shapes:
            command = [sys.executable, "-c", JOB, shape, str(objects)]
            with subprocess.Popen(command, **options) as job:
                for title in (f"{shape}, in a fork", shape):
                    results.append(measure(title, job, channel.probe_folders(), objects))
    finally:
        channel.close()
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--objects", type=int, default=10_000_000)
    arguments = parser.parse_args()
    sys.exit(not main(arguments.shapes, arguments.objects))
