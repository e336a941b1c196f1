"""Runs inside the guest: meets its limits in turn, and leaves what it saw in results.json."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import children

import runvitals

RUN = [sys.executable, "-m", "runvitals", "run"]
LEAK = "import time\nheld = []\nwhile True: held.append(b'x' * (8 << 20)); time.sleep(0.15)"
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
# Under emulation the recorder can take half a minute to start.
KILLED_ONCE_RECORDED = """until grep -qs '"sample"' sigkill/*; do sleep 2; done; kill -9 $$"""


def run(name, *command):
    result = subprocess.run([*RUN, "-o", name, "--", *command], capture_output=True, text=True)
    return {"returncode": result.returncode, "stderr": result.stderr}


def limits_and_headroom():
    tracker = runvitals.tracker("cpu")
    seen = {"start": runvitals.snapshot().metrics}
    _held = children.hold(64)
    seen["holding 64 MiB"] = runvitals.snapshot().metrics
    with open("/dev/shm/batch", "wb") as unlinked:
        os.unlink("/dev/shm/batch")
        os.posix_fallocate(unlinked.fileno(), 0, 32 * children.MIB)
        seen["and 32 MiB of unlinked shm"] = runvitals.snapshot().metrics
        subprocess.run(["cat", sys.argv[1], sys.argv[1]], stdout=subprocess.DEVNULL, check=True)
        seen["and cached files"] = runvitals.snapshot().metrics
        seen["tracker"] = tracker.get_stats()
    return seen


def throttling():
    busy = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2)]
    runvitals.snapshot()
    time.sleep(6)
    metrics = runvitals.snapshot().metrics
    for process in busy:
        process.kill()
        process.wait()
    return metrics


def full_disk():
    os.mkdir("/tmp/small")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", "/tmp/small"], check=True)
    subprocess.run(["dd", "if=/dev/zero", "of=/tmp/small/filler"], capture_output=True)
    command = [*RUN, "-o", "/tmp/small", "--", "sh", "-c", "cat; exit 5"]
    with subprocess.Popen(command, **PIPES, text=True) as job:
        warning = job.stderr.readline()  # the recorder has started
        stderr = warning + job.communicate()[1]
    return {"returncode": job.returncode, "stderr": stderr}


def stuck_thread():
    """cgroup v1's freezer holds one thread in the kernel against SIGKILL, as a bad driver does."""
    os.mkdir("/tmp/freezer")
    subprocess.run(["mount", "-t", "cgroup", "-o", "freezer", "none", "/tmp/freezer"], check=True)
    (group := Path("/tmp/freezer/stuck")).mkdir()
    command = [*RUN, "-o", "stuck", "--no-pss", "--", "cat"]
    parts = Path("stuck").glob
    with subprocess.Popen(command, **PIPES, text=True) as job:
        while '"sample"' not in (text := "".join(map(Path.read_text, parts("*.jsonl")))):
            time.sleep(0.2)
        recorder = json.loads(text.splitlines()[0])["recorder"]["pid"]
        # It starts after the main thread and those for errors and exits. Later ones come and go.
        poller = sorted(os.listdir(f"/proc/{recorder}/task"), key=int)[3]
        (group / "tasks").write_text(poller)
        (group / "freezer.state").write_text("FROZEN")
        warning = job.stderr.readline()
        summary = job.communicate()[1]
        was_still_stuck = os.path.exists(f"/proc/{recorder}/task/{poller}")
    (group / "freezer.state").write_text("THAWED")
    return [job.returncode, warning, summary, was_still_stuck]


results = {
    "memory": limits_and_headroom(),
    "throttling": throttling(),
    "oom": run("oom", sys.executable, "-c", LEAK),
    "sigkill": run("sigkill", "sh", "-c", KILLED_ONCE_RECORDED),
    "full disk": full_disk(),
    "doctor": subprocess.check_output([*RUN[:-1], "doctor"], text=True),
    "stuck thread": stuck_thread(),
}
Path("results.json").write_text(json.dumps(results))
