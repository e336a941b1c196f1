"""Jobs that meet the guest's real limits. Run with names, it records each into such a folder."""

import json
import mmap
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import children

import runvitals

MIB = children.MIB


def blame(pid):
    Path(sys.argv[2] + ".pid").write_text(str(pid))


def leak(mib=6, seconds=0.4):
    held = []
    while True:
        held.append(children.hold(mib))
        time.sleep(seconds)


def leaking_worker():
    bystander = children.fork()
    blame(worker := os.fork() or leak())
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    time.sleep(0.5)  # as long as a DataLoader takes to notice, on this slow machine
    os.kill(bystander, signal.SIGTERM)
    sys.exit(1)


def rank():
    with runvitals.phase("train"):
        time.sleep(12)
        if os.environ["RANK"] == "0":
            with runvitals.phase("checkpoint"):
                children.hold(400)
        signal.pause()


def overshooting_rank():
    command = [sys.executable, __file__, "--job", "rank"]
    ranks = [subprocess.Popen(command, env=os.environ | {"RANK": str(n)}) for n in range(4)]
    blame(ranks[0].pid)
    while ranks[0].poll() is None:
        time.sleep(1)
    for each in ranks:
        each.terminate()
        each.wait()
    sys.exit(1)


def warned_leak():
    blame(os.getpid())
    runvitals.on_low_memory(lambda: Path("saved by the callback").touch())
    signal.signal(signal.SIGUSR1, lambda *_: Path("saved on the signal").touch())
    leak()


def prefetch(delay):
    time.sleep(delay)
    batches = []
    for _ in range(2):
        file = tempfile.TemporaryFile(dir="/dev/shm")  # noqa: SIM115 (held until it is killed)
        file.truncate(16 * MIB)
        batches.append(mmap.mmap(file.fileno(), 0))
        children.touch(batches[-1])
    signal.pause()


def full_shm():
    workers = [os.fork() or prefetch(2 + 2 * n) for n in range(4)]
    blame(os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid)
    time.sleep(0.5)
    for worker in workers:
        os.kill(worker, signal.SIGTERM)
    sys.exit(1)


def throttled():
    workers = [os.fork() or os._exit(children.burn(6) or 0) for _ in range(2)]
    for worker in workers:
        os.waitpid(worker, 0)


def page_cache():
    end = time.monotonic() + 12
    while time.monotonic() < end:
        with open(os.environ["DATASET"], "rb") as file:
            while file.read(MIB):
                time.sleep(0.02)


def swapping():
    blame(os.getpid())
    held = children.hold(280)
    children.touch(held)
    time.sleep(2)


def wait_for_the_recorder():
    """Under emulation, it can take longer to start than a job takes to fail."""
    ours = re.compile(rb'"pid":%d,.*"sample"' % os.getpid(), re.DOTALL)
    while not any(ours.search(part.read_bytes()) for part in Path().glob("*/*.jsonl")):
        time.sleep(0.2)


if sys.argv[1] == "--job":
    wait_for_the_recorder()
    globals()[sys.argv[2]]()
else:
    for name in sys.argv[1:]:
        run = [sys.executable, "-m", "runvitals", "run", "-o", name]
        run += ["--signal-on-low-memory", "USR1", "--", sys.executable, __file__, "--job", name]
        result = subprocess.run(run, capture_output=True, text=True)
        Path(name + ".json").write_text(json.dumps([result.returncode, result.stderr]))
