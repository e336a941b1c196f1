"""The batch script with which the guide on clusters begins."""

import re
from pathlib import Path

import pytest

from support import MIB, PROJECT, cli, report

# Rank 1 leaks, once both recorders have started.
TRAIN = """
import itertools, os, pathlib, time, runvitals

while len(list(pathlib.Path().glob(".runvitals/*/*.jsonl"))) < 2:
    time.sleep(0.5)
dataset, outputs = b"x" * (80 << 20), []
with runvitals.phase("train"):
    for step in itertools.count(1):
        time.sleep(0.15)
        if os.environ["SLURM_PROCID"] == "1":
            outputs.append(b"y" * (2 << 20))
        runvitals.mark(step=step)
"""


@pytest.mark.in_ci
def test_the_rank_that_ran_out_of_memory_is_named_and_more_is_requested(slurm):
    guide = (PROJECT / "docs" / "clusters.md").read_text()
    Path("train.sbatch").write_text(re.search(r"^```sh\n(.*?)^```", guide, re.S | re.M)[1])
    Path("train.py").write_text(TRAIN)
    job = slurm.shell("sbatch --parsable --wait train.sbatch || :").strip()
    print(Path(f"slurm-{job}.out").read_text(), cli("report", job).stdout)
    summary = report(job)
    [problem] = [each for each in summary["findings"] if each["severity"] == "problem"]
    assert (problem["kind"], problem["node"], problem["evidence"]["rank"]) == ("oom_kill", "n2", 1)
    assert (summary["granted"]["memory_bytes"], summary["granted"]["cores"]) == (400 * MIB, 2)
    assert summary["request"]["line"].startswith("#SBATCH --mem=512M --cpus-per-task=2")
