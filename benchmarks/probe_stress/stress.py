"""Asks busy jobs under `runvitals run` for their stacks and holders, over and over.

It fails if one crashes, hangs, writes something else to stderr, or gives a result in any round
that it does not give without runvitals. Only requests that were answered count.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runvitals.injob.probe.client import ask_for_allocations, ask_for_holders, ask_for_stacks
from runvitals.injob.probe.folder import folders_of

JOBS = ["threads_gc_and_forks", "data_loader", "gloo_ranks"]
RUN = [sys.executable, "-m", "runvitals", "run", "--quiet", "--"]
ASKERS, PATIENCE_SECONDS = 3, 180


class Job:
    def __init__(self, name, folder, *wrapper):
        folder.mkdir()
        self._out, self._err = folder / "out", folder / "err"
        command = [*wrapper, sys.executable, Path(__file__).with_name("jobs.py").absolute(), name]
        options = {"cwd": folder, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
        with open(self._out, "a") as out, open(self._err, "a") as err:
            streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err}
            self._process = subprocess.Popen(command, start_new_session=True, **streams, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)

    def lines(self):
        return self._out.read_text().splitlines()

    def check(self):
        assert self._process.poll() is None, f"it ended early: {self._err.read_text()}"
        assert time.time() - self._out.stat().st_mtime < PATIENCE_SECONDS, "it hangs"

    def finish(self):
        """Its exit code, its stderr, and the different results of its rounds."""
        self._process.communicate(timeout=PATIENCE_SECONDS)
        return self._process.returncode, self._err.read_text(), set(self.lines()[1:])


def pids_in(folders):
    return [int(path.stem) for path in Path(folders[0]).glob("*.socket")]


def ask(job, folders, answered, wanted):
    while len(answered) < wanted:
        job.check()
        answered.extend(ask_for_stacks(pids_in(folders), folders, 0.1))


def ask_about_memory(job, folders, censuses, wanted):
    while len(censuses) < wanted:
        job.check()
        ask_for_allocations(pids_in(folders), folders, 0.1)
        censuses.extend(ask_for_holders(pids_in(folders), folders, 1))  # or it joins the last walk


def stress(name, requests, walks, scratch):
    with Job(name, scratch / f"{name}-plain") as job:
        expected = job.finish()
    assert expected[0] == 0 and len(expected[2]) == 1, expected
    answered, censuses = [], []
    with Job(name, scratch / name, *RUN) as job, ThreadPoolExecutor(ASKERS + 1) as pool:
        while len(job.lines()) < 2:  # so that no request is spent on the imports
            job.check()
            time.sleep(0.05)
        folders = folders_of(job.lines()[0])
        askers = [pool.submit(ask, job, folders, answered, requests) for _ in range(ASKERS)]
        for asker in [*askers, pool.submit(ask_about_memory, job, folders, censuses, walks)]:
            asker.result()
        assert (found := job.finish()) == expected, (found, expected)
    rounds = len(job.lines()) - 1
    counts = len(answered), len(censuses), len({*answered, *censuses}), rounds
    print(f"| {name} |", *(f"{count:,} |" for count in counts), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--requests", type=int, default=100_000, help="for stacks, in all")
    parser.add_argument("--walks", type=int, help="in all; by default, one for 50 requests")
    options = parser.parse_args()
    print("| Job | Stacks | Censuses | From processes | Results, all as without |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.jobs:
            totals = options.requests, options.walks or options.requests // 50
            stress(name, *(-(-total // len(options.jobs)) for total in totals), Path(scratch))
