"""What the readers of devices, and the threads for what can hang, cost with no device there."""

import statistics
import subprocess
import sys
import time

from runvitals.sampling.chain import Chain, Direct
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sources.processes import Job
from runvitals.sources.space import read_space

# All else that a sampler needs is loaded first.
START_UP = """
import time
import runvitals.sampling.job_memory, runvitals.sampling.limits, runvitals.sampling.roles
from runvitals.sources.linux.files import Files
started = time.perf_counter()
from runvitals.sampling.slow import SlowSources
SlowSources(Files(), 1)
print(time.perf_counter() - started)
"""
JOB = """
import os, sys
for _ in range(16):
    if os.fork() == 0:
        break
else:
    print(flush=True)
sys.stdin.read()
"""


class Bare:
    """The yardstick: no devices, no macmon, and the disk read on the spot."""

    def __init__(self):
        self.ask = lambda _: None
        self.add_devices = lambda *_: None

    def groups(self, memory):
        disk = Direct(lambda: read_space("host.disk", "/proc/self/cwd"))
        return [memory, Chain("host.disk", {"statvfs": disk})]


def cpu_seconds(sampler):
    """The mean of ten samples, one of which reads the disk."""
    started = time.process_time()
    for _ in range(10):
        sampler.sample()
    return (time.process_time() - started) / 10


def make_sampler(pid, is_bare):
    profile = Profile(Job(pid), 1, pss=False, rates=False)
    sampler = open_sampler(profile)
    if is_bare:
        sampler.slow = Bare()
    return open_sampler(profile, earlier=sampler)


if __name__ == "__main__":
    starts = [float(subprocess.check_output([sys.executable, "-c", START_UP])) for _ in range(21)]
    print("| What | Figure |\n|---|---|")
    print(f"| Loading the device readers and looking | {statistics.median(starts) * 1e3:.1f} ms |")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOB], **pipes) as job:
        job.stdout.readline()
        samplers = [make_sampler(job.pid, is_bare) for is_bare in (False, True, False)]
        costs = [list(map(cpu_seconds, samplers)) for _ in range(300)]
    whole, bare, again = map(statistics.median, zip(*costs, strict=True))
    print(f"| A sample of 17 processes | {whole * 1e3:.2f} ms |")
    print(f"| Against one without them | {whole / bare:.3f}x |")
    print(f"| Against itself | {whole / again:.3f}x |")
