"""What `runvitals run` adds to a job's start and end, beside the first release. It takes a minute.

Each is installed by pip into a new environment, since an editable install, or packages that run
code at every start, would slow `python -c pass` and so flatter the ratios.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import released

ROUNDS = 21
PROJECT = Path(__file__).resolve().parent.parent
STAMP = "date", "+%s.%N"


def install(source, folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([f"{folder}/bin/pip", "install", "-qq", source], check=True)
    return f"{folder}/bin/runvitals"


def seconds(*command):
    """By the clock, and of CPU."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def until_it_runs(*wrapper):
    started = time.time()
    return float(subprocess.check_output([*wrapper, *STAMP], stderr=subprocess.DEVNULL)) - started


def ratios(runvitals):
    python, run = Path(runvitals).with_name("python"), (runvitals, "run", "--")
    bare_wall, bare_cpu = seconds(python, "-c", "pass")
    wall, cpu = seconds(*run, "true")
    with_option, _ = seconds(runvitals, "run", "--interval", "1", "--", "true")
    return {
        "All of `runvitals run -- true`": wall / bare_wall,
        "Its CPU time": cpu / bare_cpu,
        "With an option, which needs argparse": with_option / bare_wall,
        "Until the job starts": (until_it_runs(*run) - until_it_runs()) / bare_wall,
        "Only importing ctypes and msgspec": (
            seconds(python, "-c", "import ctypes, msgspec")[0] / bare_wall
        ),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        release = f"git+{PROJECT.as_uri()}@{released.COMMIT}"
        commands = install(PROJECT, f"{scratch}/now"), install(release, f"{scratch}/released")
        now, then = zip(*([*map(ratios, commands)] for _ in range(ROUNDS)), strict=True)
    print("| Against `python -c pass` | Now | First release |\n|---|---|---|")
    for what in now[0]:
        medians = (statistics.median(each[what] for each in rounds) for rounds in (now, then))
        print(f"| {what} |", *(f"{median:.1f}x |" for median in medians))
