"""A real torchrun that is told to stop."""

import os
import signal
import sys
from pathlib import Path

import pytest

from support import RUN, records, report, wait_for, wait_for_samples

RANKS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
print("ready", flush=True)
while True:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.01)
"""
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"


@pytest.mark.parametrize(
    ("number", "whom", "by"),
    [
        (signal.SIGTERM, "torchrun", "unknown"),
        (signal.SIGHUP, "run", "hangup"),
        (signal.SIGINT, "group", "interrupt"),
    ],
)
def test_no_rank_is_blamed(start, frameworks, number, whom, by):
    Path("ranks.py").write_text(RANKS)
    job = start(*RUN, *TORCHRUN, "ranks.py")
    assert "ready" in job.stdout.readline()
    wait_for_samples()
    [header] = wait_for(lambda: records(kind="header"))
    os.kill({"torchrun": header["pid"], "run": job.pid, "group": -job.pid}[whom], number)
    output = job.communicate()[1]
    telling = ("stopped", "killed", "exception", "stalled")
    [found] = [each for each in report()["findings"] if each["kind"] in telling]
    assert (found["kind"], found["pids"], found["evidence"]["by"]) == ("stopped", [], by), output
    assert found["evidence"]["signal"] == number.name
