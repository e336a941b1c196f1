"""What the probe costs a Python: at its start, while it sleeps, at a fork and for an answer.

The Python is that of a bare environment, laid out as a wheel leaves it. The runs with and without
take turns, and a figure is the median of their differences.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.probe.client import ask_for_stacks

SOURCE = Path(__file__).parents[1] / "src"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
IDLE_SECONDS, ANSWERS = 5, 2000

FORKS = """
import os, sys, time
for line in sys.stdin:
    wall, cpu = time.perf_counter(), time.process_time()
    usage = os.wait4(os.fork() or os._exit(0), 0)[2]
    cpu = time.process_time() - cpu + usage.ru_utime + usage.ru_stime
    print(cpu, time.perf_counter() - wall, flush=True)
"""
BUSY = "print(flush=True)\nwhile True: pass"
FOUR_THREADS = """
import threading
def deep(n, act): return deep(n - 1, act) if n else act()
for _ in range(3):
    threading.Thread(target=deep, args=(30, threading.Event().wait), daemon=True).start()
deep(30, lambda: (print(flush=True), input()))
"""


def start_cost(python, environment):
    """CPU and wall seconds, to the end of the process."""
    started = time.perf_counter()
    usage = os.wait4(os.posix_spawn(python, [python, "-c", "pass"], environment), 0)[2]
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started


def show_difference(title, measure, pairs):
    """`measure(is_with)` gives CPU and wall seconds."""
    rows = []
    for pair in range(pairs):
        costs = {is_with: measure(is_with) for is_with in (pair % 2 == 0, pair % 2 == 1)}
        added = (a - b for a, b in zip(costs[True], costs[False], strict=True))
        rows.append([*added, costs[False][0]])
    cpu, wall, base = (statistics.median(column) * 1e3 for column in zip(*rows, strict=True))
    print(f"| {title} | {cpu:.2f} ms | {wall:.2f} ms | {base:.1f} ms |", flush=True)


def probe_thread(pid):
    """The CPU seconds of the thread that started second, and how often it has been run."""
    thread = sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda n: (n < pid, n))[1]
    nanoseconds, _, runs = Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()
    return int(nanoseconds) / 1e9, int(runs)


def show_starts(python, pth, plain, probed, folder):
    def outside(is_with):
        if not is_with:
            pth.rename(pth.with_suffix(".off"))
        cost = start_cost(python, plain)
        if not is_with:
            pth.with_suffix(".off").rename(pth)
        return cost

    def inside(is_with):
        return start_cost(python, probed if is_with else plain)

    show_difference("A start outside a recording, as the only .pth file", outside, 1000)
    (other := pth.with_name("other.pth")).write_text("import os\n")
    show_difference("The same beside another, such as setuptools'", outside, 1000)
    other.unlink()
    show_difference("A start and exit in a recording", inside, 300)
    (tracer := Path(folder, "tracer")).symlink_to(str(os.getpid()))
    show_difference("The same under Yama's scope 1", inside, 300)
    tracer.unlink()


def show_forks(python, plain, probed):
    with (
        subprocess.Popen([python, "-c", FORKS], env=plain, **PIPES) as without,
        subprocess.Popen([python, "-c", FORKS], env=probed, **PIPES) as with_probe,
    ):

        def fork(is_with):
            job = with_probe if is_with else without
            print(file=job.stdin, flush=True)
            return [*map(float, job.stdout.readline().split())]

        show_difference("A fork, in parent and child together", fork, 1000)


def show_thread(python, probed, folder):
    with subprocess.Popen([python, "-c", BUSY], env=probed, **PIPES) as job:
        job.stdout.readline()
        time.sleep(1)  # for the thread to reach its socket
        before = probe_thread(job.pid)
        time.sleep(IDLE_SECONDS)
        seconds, runs = (b - a for a, b in zip(before, probe_thread(job.pid), strict=True))
        job.kill()
    print(f"\nUnasked in a busy job for {IDLE_SECONDS} s: {runs} wake-ups, {seconds * 1e9:.0f} ns")
    with subprocess.Popen([python, "-c", FOUR_THREADS], env=probed, **PIPES) as job:
        job.stdout.readline()
        before = probe_thread(job.pid)[0]
        assert all(ask_for_stacks([job.pid], [folder], 20) for _ in range(ANSWERS))
        seconds = (probe_thread(job.pid)[0] - before) / ANSWERS
        job.kill()
    print(f"An answer for 4 threads, each over 30 frames deep: {seconds * 1e3:.2f} ms of CPU")


def main(scratch):
    compileall.compile_dir(SOURCE, quiet=1)
    venv.create(scratch, symlinks=True)
    python, [packages] = f"{scratch}/bin/python", Path(scratch).glob("lib/*/site-packages")
    for name in ("runvitals", "runvitals.pth"):
        (packages / name).symlink_to(SOURCE / name)
    channel = Channel.create(probe=True)
    plain, probed, folder = {}, {VARIABLE: channel.path}, channel.probe_folders()[-1]
    print(f"| Python {sys.version.split()[0]} | CPU added | Time added | CPU without |")
    print("|---|---|---|---|")
    try:
        show_starts(python, packages / "runvitals.pth", plain, probed, folder)
        show_forks(python, plain, probed)
        show_thread(python, probed, folder)
    finally:
        channel.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
