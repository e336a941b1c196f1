"""What reading a real NVIDIA GPU costs, beside nvitop's collector. It needs torch and nvitop.

Both watch a job that holds memory on the GPU and keeps it busy. They take turns, one sample a
second each, and the figure is this whole process's CPU time: ours reads NVML on another thread.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sources.processes import Job

SAMPLES = 30
JOB = """
import torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
print(flush=True)
while True:
    (a @ a)[0, 0].item()
"""
IN_THE_JOB = """
import time, torch, runvitals
held, tracker = torch.ones(1, device="cuda"), runvitals.tracker("cuda:0")
calls = {"`mark()`": lambda: runvitals.mark(step=1), "`get_stats()`": tracker.get_stats,
         "`torch.cuda.memory_stats()`": torch.cuda.memory_stats}
for name, call in calls.items():
    costs = []
    for _ in range(100):
        time.sleep(0.02)
        started = time.perf_counter()
        call()
        costs.append(time.perf_counter() - started)
    print(f"| {name} in the job, every 20 ms | {sorted(costs)[50] * 1e6:.0f} µs |", flush=True)
input()
"""


def cpu_seconds(call):
    time.sleep(0.5)
    started = time.process_time()
    call()
    return time.process_time() - started


def beside_nvitop(pid):
    import nvitop

    collector = nvitop.ResourceMetricCollector(root_pids={pid})
    sampler = open_sampler(Profile(Job(pid), 1, pss=False, rates=False))
    calls = sampler.sample, collector.take_snapshots
    costs = [list(map(cpu_seconds, calls)) for _ in range(2 + SAMPLES)][2:]
    ours, theirs = map(statistics.mean, zip(*costs, strict=True))
    device = sampler.sample().devices[0]
    assert "utilisation_ratio" in device.metrics
    print(f"| Our sample: host, job and {len(device.metrics)} GPU figures | {ours * 1e3:.2f} ms |")
    print(f"| nvitop {nvitop.__version__}'s collector | {theirs * 1e3:.2f} ms |")
    print(f"| Ours as a share of that | {ours / theirs:.2f} |")


def under_run(folder):
    command = [sys.executable, "-m", "runvitals", "run", "--quiet", "-o", folder, "--"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, sys.executable, "-c", IN_THE_JOB], **pipes) as run:
        for _ in range(3):
            print(run.stdout.readline(), end="")
        supervisor = psutil.Process(run.pid)
        ours = [supervisor, *(p for p in supervisor.children() if p.name() in ("sh", "runvitals"))]
        pss = sum(process.memory_full_info().pss for process in ours)
        print(f"| Our {len(ours)} processes under `run`, PSS in all | {pss / 2**20:.1f} MiB |")
        run.communicate("\n")


if __name__ == "__main__":
    print("| What | Figure |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        under_run(os.path.join(scratch, "record"))
    with subprocess.Popen([sys.executable, "-c", JOB], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            beside_nvitop(job.pid)
        finally:
            job.kill()
