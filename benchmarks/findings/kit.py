"""What the jobs of the suite are made with. A job is a function, a command or a shell script."""

import itertools
import json
import os
import sys
import textwrap
import time
from dataclasses import dataclass, field

MIB = 2**20
AT_A_LINE = "at a line"  # the fault of a job that states its own kinds, processes and lines
SMALL_DISK = "/mnt/scratch"  # where a job in the guest finds its disk


@dataclass
class Job:
    command: list[str]
    fault: str | None = None  # the kind of finding that it must get, or None if it is healthy
    exit_code: int | None = 0  # so that a job that broke cannot pass. None allows any.
    script: str | None = None  # written to job.sh in its working folder
    stop_after: float | None = None  # seconds from its stating the truth to SIGTERM
    evidence: dict = field(default_factory=dict)  # what the finding's evidence must have
    holder_names: tuple[str, ...] | None = None  # of a leak; empty if no Python object holds it
    needs_every_pid: bool = True  # if not, the finding may name fewer of the processes, or none
    alone: bool = False  # no other job runs meanwhile
    disk: str | None = None  # the options of a tmpfs at SMALL_DISK. Such a job runs in the guest.


JOBS = {}
FUNCTIONS = {}


def faulty(kind):
    def register(function):
        name = function.__name__
        FUNCTIONS[name] = function
        command = [sys.executable, function.__code__.co_filename, name]
        JOBS[name] = Job(command, kind, exit_code=None if kind else 0)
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


def paced(items=None, seconds=32, step_seconds=0.1):
    """Take items, or count, at an even pace until the time is up, even on a busy machine."""
    items = itertools.count() if items is None else items
    for _, item in zip(during(seconds, steps(seconds, step_seconds)), items, strict=False):
        yield item


def block(mib):
    return b"x" * int(mib * MIB)


def main():
    FUNCTIONS[sys.argv[1]]()
