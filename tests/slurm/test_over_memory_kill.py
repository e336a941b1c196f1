"""A cluster that enforces memory by polling, with no cgroup limit."""

from pathlib import Path

from support import MIB, report
from support.slurm import Slurm

SETTINGS = [
    "JobAcctGatherParams=OverMemoryKill",
    "JobAcctGatherType=jobacct_gather/linux",
    "JobAcctGatherFrequency=task=5",
    "TaskPlugin=task/affinity",  # Slurm refuses to have both limits
]
# The first forks stay within the limit, so that the sharing is recorded before the kill.
FORKS = """
import os, pathlib, time
def wait_for_samples(more):
    def count():
        return sum(each.read_bytes().count(b'"sample"') for each in pathlib.Path("run").glob("*"))
    wanted = count() + more
    while count() < wanted:
        time.sleep(0.5)
shared = b"x" * (100 << 20)
while True:
    wait_for_samples(3)
    if os.fork() == 0:
        time.sleep(3600)
"""


def test_forked_workers_pass_the_limit_only_in_slurms_sum(tmp_path, monkeypatch):
    with Slurm(tmp_path, *(word for each in SETTINGS for word in ("--set", each))) as cluster:
        cluster.enter_new_folder(monkeypatch)
        Path("forks.py").write_text(FORKS)
        cluster.shell("""
            sbatch --wait --mem=600M --wrap 'srun runvitals run -o run -- python forks.py' || :
            sleep 5  # a record from another machine counts as cut off only after a silence
        """)
    [problem] = [each for each in report("run")["findings"] if each["severity"] == "problem"]
    seen = problem["evidence"]
    assert (problem["kind"], seen["by"], seen["limit_bytes"]) == ("oom_kill", "slurm", 600 * MIB)
    assert seen["last_used_bytes"] < 300 * MIB < seen["summed_rss_bytes"]
