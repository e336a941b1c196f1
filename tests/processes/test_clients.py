"""Clients of a daemon under `run`. Each is a stand-in of that name, which contacts nothing."""

import os
import sys
from pathlib import Path

import pytest

from support import RUN, report, wait_for_samples, warnings_in


@pytest.fixture(autouse=True)
def stand_ins(clean_surroundings, monkeypatch):
    Path("bin").mkdir()
    for name in ("srun", "docker", "ssh", "kubectl", "ray", "squeue"):
        Path("bin", name).write_text("#!/bin/sh\necho started\nread line\nexit 0\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    "command", ["docker run image", "env A=1 ssh host", "ray job submit", "sh job.sh"]
)
def test_a_client_is_warned_of_while_it_runs_and_has_no_peak(start, command):
    Path("job.sh").write_text("srun python train.py\necho done\n")
    job = start(*RUN, *command.split())
    assert "so that work is not measured" in job.stderr.readline()
    stderr = job.communicate()[1]
    assert (job.returncode, warnings_in(stderr)) == (0, [])
    assert "Memory     not measured: " in stderr
    assert "peak" not in stderr


@pytest.mark.parametrize("errand", ["ssh", "kubectl", "squeue"])
def test_a_job_that_calls_one_on_the_side_keeps_its_peak(start, errand):
    job = start(*RUN, sys.executable, "-c", f"import subprocess; subprocess.run([{errand!r}])")
    assert job.stdout.readline() == "started\n"
    wait_for_samples(4)
    stderr = job.communicate()[1]
    assert (warnings_in(stderr), "unmeasured" in report()) == ([], False)
    assert report()["peak_memory_bytes"]
