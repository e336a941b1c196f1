"""What the readers of devices cost on a machine that has none, and what the disk's thread does."""

import statistics
import subprocess
import sys
import time

from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import JobMemory
from runvitals.sampling.poller import Pace
from runvitals.sampling.sampler import Sampler
from runvitals.sampling.slow import SlowSources
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

# All else that a sampler needs is loaded first.
START_UP = """
import time
import runvitals.sampling.job_memory, runvitals.sampling.limits, runvitals.sampling.roles
from runvitals.sources.linux.files import Files
started = time.perf_counter()
from runvitals.sampling.poller import Pace
from runvitals.sampling.slow import SlowSources
SlowSources(Files(), Pace.every(1))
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


class WithoutDevices(SlowSources):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._drivers.ask = self.devices.add_to = lambda *_: None


class WithoutAThread(WithoutDevices):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._disk.ask = lambda read, _: setattr(self._disk, "answer", lambda **_: read())


def cpu_seconds(sampler):
    time.sleep(0.005)
    started = time.process_time()
    sampler.sample()
    return time.process_time() - started


def make_sampler(pid, kind):
    sources = Sources(Job(pid), Files(keep=256))
    slow = kind(sources.files, Pace.every(1))
    return Sampler(sources, slow, JobMemory(sources, None, None), JobCpu())


if __name__ == "__main__":
    starts = [float(subprocess.check_output([sys.executable, "-c", START_UP])) for _ in range(21)]
    print("| What | Figure |\n|---|---|")
    print(f"| Loading the device readers and looking | {statistics.median(starts) * 1e3:.1f} ms |")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOB], **pipes) as job:
        job.stdout.readline()
        kinds = SlowSources, WithoutDevices, WithoutAThread, SlowSources
        samplers = [make_sampler(job.pid, kind) for kind in kinds]
        costs = [list(map(cpu_seconds, samplers)) for _ in range(500)]
    whole, bare, threadless, again = map(statistics.median, zip(*costs, strict=True))
    print(f"| A sample of 17 processes | {whole * 1e3:.2f} ms |")
    print(f"| Against one with the device readers cut out | {whole / bare:.3f}x |")
    print(f"| Against one that also reads the disk without a thread | {whole / threadless:.3f}x |")
    print(f"| Against itself | {whole / again:.3f}x |")
