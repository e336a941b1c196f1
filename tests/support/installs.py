"""Packages a copy of the project in each way that users get it, and tries an install of it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import PROJECT, report, wait_for_samples


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_project():
    left_out = shutil.ignore_patterns(".*", "__pycache__", "tests")
    return shutil.copytree(PROJECT, Path("checkout").absolute(), ignore=left_out)


def wheel(checkout):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", checkout)
    return next(Path("dist").glob("*.whl"))


def sdist(checkout):
    call(sys.executable, "-m", "pip", "install", "--target", "backend", "hatchling")
    with_backend = os.environ | {"PYTHONPATH": str(Path("backend").absolute())}
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", cwd=checkout, env=with_backend)
    return shutil.move(next(checkout.glob("dist/*.tar.gz")), ".")


def editable(checkout):
    return f"--editable={checkout}"


def git_url(checkout):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        call("git", "-C", checkout, *arguments)
    return f"git+{checkout.as_uri()}"


def try_the_install(start):
    """That in ./venv, which needs no extra. It leaves a recording in ./out."""
    job = "import runvitals; held = b'x' * (50 << 20); runvitals.mark(step=3); print(); input()"
    run = start("venv/bin/runvitals", "run", "-o", "out", "--", "venv/bin/python", "-uc", job)
    run.stdout.readline()
    wait_for_samples(3)  # a chart takes two
    run.communicate("\n")
    assert run.returncode == 0
    assert "at step 3" in call("venv/bin/runvitals", "report", "out")
    assert "Job memory" in call("venv/bin/runvitals", "snapshot")
    assert report()["peak_memory_bytes"] > 50 << 20
    assert "in stuck" in stacks_of_a_job("venv/bin/python")

    # Its stderr is a pipe, so only the probe can tell the error.
    failed = start("venv/bin/runvitals", "run", "--", "venv/bin/python", "-c", "{}['fox']")
    assert "raised KeyError: 'fox'" in failed.communicate()[1]


def stacks_of_a_job(python, runvitals="venv/bin/runvitals"):
    job = "def stuck(): print(flush=True); input()\nstuck()"
    command = [runvitals, "run", "--quiet", "--", python, "-c", job]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as run:
        run.stdout.readline()
        stacks = call(runvitals, "stacks", "--pid", str(run.pid))
        assert (run.communicate("\n"), run.returncode) == (("", ""), 0)
    return stacks
