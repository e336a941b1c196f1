"""A real hang in a collective, in real time."""

import signal
import sys
from pathlib import Path

from support import cli_json

RANKS = """
import torch, torch.distributed as dist
def log_mean():
    dist.all_reduce(torch.ones(1), group=for_logs)
dist.init_process_group("gloo")
for_logs = dist.new_group()
if dist.get_rank() == 0:
    log_mean()
dist.all_reduce(torch.ones(1))
"""


def test_a_rank_alone_in_a_collective_is_named_while_it_hangs_and_afterwards(start):
    Path("ranks.py").write_text(RANKS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=3"]
    run = [sys.executable, "-m", "runvitals", "run", "-o", "out", "--"]
    job = start("timeout", "--foreground", "300", *run, *launcher, "ranks.py")
    warning = next(line for line in job.stderr if line.startswith("runvitals: no progress"))
    assert "rank 0: ranks.py:4 in log_mean" in warning
    job.send_signal(signal.SIGTERM)
    assert "no progress" not in job.communicate()[1]
    findings = cli_json("report", "out")["findings"]
    [problem] = (each for each in findings if each["severity"] == "problem")
    assert (problem["kind"], problem["evidence"]["function"]) == ("stalled", "log_mean")
    assert [each["ranks"] for each in problem["evidence"]["stacks"][:2]] == [[0], [1, 2]]
