"""In the guest: what can be seen of stuck jobs under Yama's scope 1, as a user other than root."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

NOBODY = 65534
RUNVITALS = [sys.executable, "-m", "runvitals"]
# A process and its fork stand in native code that holds the GIL. A second fork lets it go.
JOB = """
import contextlib, ctypes, os, sys
def stuck(library):
    os.write(1, b"%d\\n" % os.getpid())
    library(None).pause()
block = sys.argv[1:] and __import__("runvitals").record("record", interval=2)
with block or contextlib.nullcontext():
    stuck(ctypes.PyDLL if os.fork() == 0 or os.fork() else ctypes.CDLL)
"""


def become_nobody():
    needed = Path(sys.executable), Path(sys.executable).resolve(), Path(__file__)
    for folder in {each for path in needed for each in path.parents}:  # the guest discards this
        folder.chmod(folder.stat().st_mode | 0o005)
    os.chdir("/dev/shm")
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def start(*command):
    job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return sorted(int(job.stdout.readline()) for _ in range(3))


def start_under_run(folder, *flags):
    run = [*RUNVITALS, "run", "--interval", "2", "-o", folder, "--"]
    return start(*run, sys.executable, *flags, "-c", JOB)


def recorded(folder, pids):
    """For each process, "seen" if the recorder saw where it stands, or else why not."""
    while True:
        for path in Path(folder).glob("*.jsonl"):
            for record in map(json.loads, path.read_bytes().split(b"\n")[:-1]):
                if record["kind"] == "stacks":
                    by_pid = {each["pid"]: each for each in record["processes"]}
                    return [
                        "seen" if '"stuck"' in json.dumps(each) else each.get("missing")
                        for each in map(by_pid.get, pids)
                    ]
        time.sleep(1)


def seen_from_outside(pid):
    return b"in stuck" in subprocess.check_output([*RUNVITALS, "stacks", "--pid", str(pid)])


Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
become_nobody()
results = {"doctor": json.loads(subprocess.check_output([*RUNVITALS, "doctor", "--json"]))}
jobs = {
    "run": start_under_run("run"),
    "record": start(sys.executable, "-c", JOB, "record"),
    "other": start_under_run("other", "-S"),  # with no probe, as in another environment
}
results |= {name: recorded(name, pids) for name, pids in jobs.items()}
results["outside"] = [*map(seen_from_outside, jobs["run"][1:])]
print(json.dumps(results))
