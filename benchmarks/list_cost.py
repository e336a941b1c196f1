"""How long `runvitals list` takes over 2,000 runs, as a whole command. It fails at one second.

Four real jobs of about 100 samples are recorded, and their folders are copied as they were left.
The temporary folder needs extended attributes, in which the recorders leave their rows.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNVITALS = Path(sys.executable).with_name("runvitals")
RUNS, REPEATS, TARGET_SECONDS = 2000, 5, 1
JOB = """
import multiprocessing, os, sys, time, runvitals
for _ in range(4):
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[5], daemon=True).start()
for step in range(50):
    runvitals.mark(step=step)
    time.sleep(0.1)
exec(sys.argv[1])
"""
ENDINGS = {"ok": "pass", "exits": "sys.exit(3)", "raises": "{}['fox']", "killed": "os.abort()"}


def timed(project, *arguments, stdout=subprocess.PIPE):
    started = time.perf_counter()
    result = subprocess.run(
        [RUNVITALS, *arguments], cwd=project, stdout=stdout, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - started, result.stdout


def record_runs(project):
    (project / "train.py").write_text(JOB)
    for name, ending in ENDINGS.items():
        run = [RUNVITALS, "run", "--interval", "0.05", "--name", name, "--label", "lr=3e-4", "--"]
        subprocess.run([*run, sys.executable, "train.py", ending], cwd=project, capture_output=True)
    real = list(project.glob(".runvitals/[0-9]*"))
    for number in range(RUNS - len(real)):
        folder = real[number % len(real)]
        shutil.copytree(folder, f"{folder}-{number}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        record_runs(project := Path(folder))
        seconds = {"the first list": timed(project, "list")[0]}
        for arguments in (["list"], ["list", "--json"]):
            times = [timed(project, *arguments)[0] for _ in range(REPEATS)]
            seconds[f"{' '.join(arguments)} again, median"] = statistics.median(times)
        is_met = max(seconds.values()) < TARGET_SECONDS
        seconds["report NAME"] = timed(project, "report", "raises")[0]
        cached = json.loads(timed(project, "list", "--json")[1])
        for part in project.glob(".runvitals/*/*.jsonl"):
            part.touch()  # which makes its row stale
        os.environ["LINES"] = "24"
        seconds["with no cache, on a terminal"] = timed(project, "list", stdout=os.openpty()[1])[0]
        seconds["with no cache, --json"], read = timed(project, "list", "--json")
        assert len(cached["runs"]) == RUNS
        assert json.loads(read) == cached, "the recorders' rows differ from those that were read"
    for what, value in seconds.items():
        print(f"{what:45} {value:6.2f} s")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
