"""The package as users install it, and beside the oldest psutil and pynvml that it accepts."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROJECT, RUNVITALS, report, wait_for_samples

# Tests are chosen by name from both folders, so that moving one does not leave it out.
PYTEST = (sys.executable, "-m", "pytest", "-q", "tests/quick", "tests/processes")


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(checkout):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", checkout)
    return next(Path("dist").glob("*.whl"))


def sdist(checkout):
    call("venv/bin/pip", "install", "--target", "backend", "hatchling")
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


@pytest.mark.parametrize("package", [wheel, sdist, git_url, editable])
def test_run_works_when_installed_outside_the_checkout(package, tmp_path, start):
    checkout = tmp_path / "checkout"
    shutil.copytree(PROJECT, checkout, ignore=shutil.ignore_patterns(".*", "tests"))
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", package(checkout))
    call("venv/bin/pip", "install", "--target", "ui", "jinja2", "plotly")
    if package is not editable:
        shutil.rmtree(checkout)

    job = "import runvitals; held = b'x' * (50 << 20); runvitals.mark(step=3); print(); input()"
    run = start("venv/bin/runvitals", "run", "-o", "out", "--", "venv/bin/python", "-uc", job)
    run.stdout.readline()
    wait_for_samples(3)  # a chart takes two
    run.communicate("\n")
    assert run.returncode == 0
    assert "at step 3" in call("venv/bin/runvitals", "report", "out")
    with_ui = os.environ | {"PYTHONPATH": "ui"}
    assert "Plotly.react" in call("venv/bin/runvitals", "report", "out", "--html", "-", env=with_ui)
    assert "Job memory" in call("venv/bin/runvitals", "snapshot")
    assert report()["peak_memory_bytes"] > 50 << 20
    assert package is editable or list(Path("venv").glob("lib/*/site-packages/runvitals/py.typed"))

    assert ways_in() == {"probe": True, "py-spy": True, "stderr": False}
    assert "in stuck" in stacks_of_a_job("venv/bin/python")
    next(Path("venv").glob("lib/*/site-packages/runvitals.pth")).rename("unread")
    assert not ways_in()["probe"]


def ways_in():
    checkup = json.loads(call("venv/bin/runvitals", "doctor", "--json"))
    return {each["name"]: each["open"] for each in checkup["ways_in"]}


def stacks_of_a_job(python, runvitals="venv/bin/runvitals"):
    job = "def stuck(): print(flush=True); input()\nstuck()"
    command = [runvitals, "run", "--quiet", "--", python, "-c", job]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as run:
        run.stdout.readline()
        stacks = call(runvitals, "stacks", "--pid", str(run.pid))
        assert (run.communicate("\n"), run.returncode) == (("", ""), 0)
    return stacks


def test_a_job_in_another_environment_is_read_by_py_spy():
    call(sys.executable, "-m", "venv", "--without-pip", "bare")
    assert "in stuck" in stacks_of_a_job("bare/bin/python", RUNVITALS)


def test_the_psutil_path_on_psutil_5_9(tmp_path):
    call(sys.executable, "-m", "pip", "install", "--target", "old", "psutil==5.9.*")
    options = {"cwd": PROJECT, "env": os.environ | {"PYTHONPATH": str(tmp_path / "old")}}
    version = call(sys.executable, "-c", "import psutil; print(psutil.__version__)", **options)
    assert version.startswith("5.9.")
    call(*PYTEST, "-k", "psutil", **options)


def test_nvml_through_the_oldest_binding(tmp_path):
    call(sys.executable, "-m", "pip", "install", "--target", "old", "nvidia-ml-py==12.550.52")
    options = {"cwd": PROJECT, "env": os.environ | {"PYTHONPATH": str(tmp_path / "old")}}
    assert str(tmp_path) in call(sys.executable, "-c", "import pynvml; print(pynvml)", **options)
    call(*PYTEST, "-k", "test_nvidia and old", **options)  # it knows only the older functions
