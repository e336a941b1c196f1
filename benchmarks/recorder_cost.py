"""What `runvitals run` costs and how near its peak is, with 16 workers that share 2 GiB."""

import compileall
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import runvitals

RUNVITALS = Path(sys.executable).with_name("runvitals")
MIB = 2**20
SECONDS = 60
# Each worker copies 32 MiB of the shared pages, a little every second.
JOB = f"""
import os, signal, sys, time
data = bytearray(b"x") * (2 << 30)
workers = []
for _ in range(16):
    if (pid := os.fork()) == 0:
        for offset in range(0, 32 << 20, 4096):
            data[offset] = 1
            if offset % (1 << 20) == 0:
                time.sleep({SECONDS} / 40)
        signal.pause()
    workers.append(pid)
print(os.getpid(), *workers, flush=True)
sys.stdin.readline()
for pid in workers:
    os.kill(pid, 9)
    os.wait()
del data
print(time.monotonic(), flush=True)
os._exit(0)
"""


def pss(processes):
    return sum(process.memory_full_info().pss for process in processes)


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def long_job(folder):
    command = [RUNVITALS, "run", "-o", folder, "--", sys.executable, "-c", JOB]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as run:
        job = [psutil.Process(int(pid)) for pid in run.stdout.readline().split()]
        supervisor = psutil.Process(run.pid)
        ours = [supervisor, *(child for child in supervisor.children() if child not in job)]
        started, cpu_before, our_memory = time.monotonic(), cpu_seconds(ours), 0
        while time.monotonic() < started + SECONDS:
            our_memory = max(our_memory, pss(ours))
            time.sleep(0.5)
        cpu = (cpu_seconds(ours) - cpu_before) / (time.monotonic() - started)
        truth = pss(job)
        print(file=run.stdin, flush=True)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                our_memory = max(our_memory, pss(ours))
            time.sleep(0.002)
        lag = time.monotonic() - float(run.stdout.readline())
    report = json.loads(subprocess.check_output([RUNVITALS, "report", folder, "--json"]))
    print(f"| Our {len(ours)} processes, highest PSS in all | {our_memory / MIB:.1f} MiB |")
    print(f"| Their CPU in the first {SECONDS} s, PSS on credit included | {cpu:.1%} of a core |")
    print(f"| Recorded peak against summed PSS | {report['peak_memory_bytes'] / truth - 1:+.1%} |")
    print(f"| From the job's end to ours | {lag:.2f} s |")


def churn(folder):
    """The recorder holds most once it remembers as many ended processes as it ever will."""
    job = "for i in $(seq 30); do for j in $(seq 150); do sleep 2 & done; wait; done"
    with psutil.Popen([RUNVITALS, "run", "-o", folder, "--quiet", "--", "bash", "-c", job]) as run:
        time.sleep(1)
        ours, most = [run, *(each for each in run.children() if each.name() != "bash")], 0
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                most = max(most, pss(ours))
            time.sleep(0.05)
    print(f"| Their highest PSS on a job of 4,500 short-lived children | {most / MIB:.1f} MiB |")


if __name__ == "__main__":
    # pip does this for an ordinary install, but not for an editable one.
    compileall.compile_dir(Path(runvitals.__file__).parent, quiet=1)
    print("| What | Figure |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        long_job(f"{scratch}/long")
        churn(f"{scratch}/churn")
