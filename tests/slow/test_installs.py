"""The package as users install it, and beside the oldest psutil and pynvml that it accepts."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import PROJECT, RUNVITALS
from support.installs import (
    call,
    copy_project,
    editable,
    git_url,
    sdist,
    stacks_of_a_job,
    try_the_install,
    wheel,
)

# Tests are chosen by name from both folders, so that moving one does not leave it out.
PYTEST = (sys.executable, "-m", "pytest", "-q", "tests/quick", "tests/processes")


@pytest.mark.parametrize("package", [wheel, sdist, git_url, editable])
def test_run_works_when_installed_outside_the_checkout(package, start):
    checkout = copy_project()
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", package(checkout))
    call("venv/bin/pip", "install", "--target", "ui", "jinja2", "plotly")
    if package is not editable:
        shutil.rmtree(checkout)

    try_the_install(start)
    with_ui = os.environ | {"PYTHONPATH": "ui"}
    assert "Plotly.react" in call("venv/bin/runvitals", "report", "out", "--html", "-", env=with_ui)
    assert package is editable or list(Path("venv").glob("lib/*/site-packages/runvitals/py.typed"))

    assert ways_in() == {"probe": True, "py-spy": True, "stderr": False}
    next(Path("venv").glob("lib/*/site-packages/runvitals.pth")).rename("unread")
    assert not ways_in()["probe"]


def ways_in():
    checkup = json.loads(call("venv/bin/runvitals", "doctor", "--json"))
    return {each["name"]: each["open"] for each in checkup["ways_in"]}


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
