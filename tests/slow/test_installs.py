"""The package as users install it, and beside the oldest psutil and pynvml that it accepts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROJECT, report

# Tests are chosen by name from both folders, so that moving one does not leave it out.
PYTEST = (sys.executable, "-m", "pytest", "-q", "tests/quick", "tests/processes")


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(checkout):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", checkout)
    return next(Path("dist").glob("*.whl"))


def git_url(checkout):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        call("git", "-C", checkout, *arguments)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_run_works_when_installed_outside_the_checkout(package, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(PROJECT, checkout, ignore=shutil.ignore_patterns(".*", "tests"))
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", package(checkout))
    call("venv/bin/pip", "install", "--target", "ui", "jinja2", "plotly")
    shutil.rmtree(checkout)

    job = "import runvitals, time; held = b'x' * (50 << 20); runvitals.mark(step=3); time.sleep(1)"
    call("venv/bin/runvitals", "run", "-o", "out", "--", "venv/bin/python", "-c", job)
    assert "at step 3" in call("venv/bin/runvitals", "report", "out")
    with_ui = os.environ | {"PYTHONPATH": "ui"}
    assert "Plotly.react" in call("venv/bin/runvitals", "report", "out", "--html", "-", env=with_ui)
    assert "Job memory" in call("venv/bin/runvitals", "snapshot")
    assert report()["peak_memory_bytes"] > 50 << 20
    assert list(Path("venv").glob("lib/*/site-packages/runvitals/py.typed"))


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
