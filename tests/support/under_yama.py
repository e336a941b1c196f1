"""In the guest: what can be seen of stuck jobs under Yama's scope 1, as a user other than root."""

import json
import os
import signal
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
block = contextlib.nullcontext()
if sys.argv[1:]:
    from runvitals.recorder import record
    record._START_SECONDS *= 20  # as much as emulation slows the recorder's start
    block = record.record(sys.argv[1], interval=2)
with block:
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


def look_at(name, start_job):
    """Under emulation py-spy may run out of time, which says nothing of whether it is admitted."""
    for attempt in range(3):
        pids = start_job(folder := f"{name}-{attempt}")
        results[name] = recorded(folder, pids)
        if name == "run":
            results["outside"] = [*map(seen_from_outside, pids[1:])]
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        if not any("time" in each for each in results[name]):
            return


Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
become_nobody()
results = {"doctor": json.loads(subprocess.check_output([*RUNVITALS, "doctor", "--json"]))}
look_at("run", start_under_run)
look_at("record", lambda folder: start(sys.executable, "-c", JOB, folder))
look_at("other", lambda folder: start_under_run(folder, "-S"))  # no probe, as in another venv
print(json.dumps(results))
