"""What the jobs of the suite are made with. A job is a function, a command or a shell script."""

import itertools
import json
import os
import sys
import textwrap
import time
from dataclasses import dataclass

MIB = 2**20
AT_A_LINE = "at a line"  # the fault of a job that states its own kinds, processes and lines


@dataclass
class Job:
    command: list[str]
    fault: str | None = None  # the kind of finding that it must get, or None if it is healthy
    exit_code: int = 0  # of a healthy job, so that one that broke cannot pass
    script: str | None = None  # written to job.sh in its working folder
    stop_after: float | None = None  # seconds from its stating the truth to SIGTERM


JOBS = {}
FUNCTIONS = {}


def faulty(kind):
    def register(function):
        name = function.__name__
        FUNCTIONS[name] = function
        JOBS[name] = Job([sys.executable, function.__code__.co_filename, name], kind)
        return function

    return register


healthy = faulty(None)


def healthy_command(name, command, exit_code=0):
    JOBS[name] = Job(command.split(), exit_code=exit_code)


def healthy_script(name, script, exit_code=0):
    JOBS[name] = Job(["bash", "job.sh"], exit_code=exit_code, script=textwrap.dedent(script))


def blame(*pids, rate=None):
    """State the truth: the processes at fault and, for growth, the bytes or files a second."""
    with open(os.environ["SUITE_TRUTH"], "w") as file:
        json.dump({"pids": sorted(pids), "rate": rate}, file)


def steps(seconds, step_seconds=0.05):
    """Count steps at an even pace, whatever each one takes."""
    start = time.monotonic()
    for step in range(1, round(seconds / step_seconds) + 1):
        yield step
        time.sleep(max(0, start + step * step_seconds - time.monotonic()))


def during(seconds, items=None):
    """Take items, or count, at full speed until the time is up: as long on any machine."""
    end = time.monotonic() + seconds
    items = itertools.count() if items is None else items
    return itertools.takewhile(lambda _: time.monotonic() < end, items)


def block(mib):
    return b"x" * int(mib * MIB)


def main():
    FUNCTIONS[sys.argv[1]]()
