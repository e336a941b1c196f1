"""Commands in turn in a made-up allocation."""

import sys

from support import RUN, cli, wait_for_samples


def test_a_later_command_leaves_the_line_to_report(start, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    summaries = []
    for name in ("prepare.py", "train.py"):
        with open(name, "w") as script:
            script.write("input()")
        job = start(*RUN, sys.executable, name)
        wait_for_samples(4)
        summaries.append(job.communicate("\n")[1])
    assert ["#SBATCH" in text for text in summaries] == [True, False]
    assert "`runvitals report out` has the line" in summaries[1]
    assert cli("report", "out").stdout.count("#SBATCH") == 1
