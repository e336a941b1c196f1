"""In the guest: what can be seen of stuck jobs under Yama's scope 1, as a user other than root."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

NOBODY = 65534
RUNVITALS = [sys.executable, "-m", "runvitals"]
OTHER_PYTHON = [sys.executable, "-S"]  # it has no probe, like one of another environment
# A process and its fork, in native code that holds the GIL if it is called through PyDLL.
JOB = """
import contextlib, ctypes, os, sys
def stuck():
    os.write(1, b"%d\\n" % os.getpid())
    getattr(ctypes, sys.argv[1])(None).pause()
with __import__("runvitals").record(sys.argv[2]) if sys.argv[2:] else contextlib.nullcontext():
    os.fork()
    stuck()
"""


def start(*command):
    job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return sorted(int(job.stdout.readline()) for _ in range(2))


def recorded(folder, pids):
    """Whether the recorder saw where each process stands."""
    while True:
        for path in Path(folder).glob("*.jsonl"):
            for record in map(json.loads, path.read_bytes().split(b"\n")[:-1]):
                if record["kind"] == "stacks":
                    by_pid = {each["pid"]: json.dumps(each) for each in record["processes"]}
                    return ['"stuck"' in by_pid[pid] for pid in pids]
        time.sleep(0.5)


def from_outside(pid):
    return b"in stuck" in subprocess.check_output([*RUNVITALS, "stacks", "--pid", str(pid)])


Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
for folder in Path(sys.executable).resolve().parents:  # the guest discards such changes
    if not folder.stat().st_mode & 1 and Path.cwd() != folder:
        folder.chmod(folder.stat().st_mode | 5)
os.chdir("/dev/shm")
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)


def under_run(folder, *command):
    return start(*RUNVITALS, "run", "-o", folder, "--", *command)


jobs = {
    "run": under_run("run", sys.executable, "-c", JOB, "PyDLL"),
    "record": start(sys.executable, "-c", JOB, "PyDLL", "record"),
    "other": under_run("other", *OTHER_PYTHON, "-c", JOB, "PyDLL"),
}
asleep = under_run("asleep", sys.executable, "-c", JOB, "CDLL")
results = {
    "doctor": json.loads(subprocess.check_output([*RUNVITALS, "doctor", "--json"]))["ways_in"],
    "outside": {"probe": from_outside(asleep[0]), "py-spy": from_outside(jobs["run"][0])},
    "recorded": {name: recorded(name, pids) for name, pids in jobs.items()},
}
print(json.dumps(results))
