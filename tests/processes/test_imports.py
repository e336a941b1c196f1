"""What `run` imports and when: little before the job, and none of ours once it is under way."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import runvitals

from support import RUN, wait_for_samples

# The supervisor has told the ending before the recorder starts.
A_JOB_THAT_HAS_LEFT = """
import os, sys
from runvitals.injob.channel import Channel
from runvitals.recorder import control, supervised
from runvitals.recorder.options import RecorderOptions

options = RecorderOptions("run", "out", 1, True)
options.command, options.reaper = ["true"], os.getpid()
os.waitpid(job := os.posix_spawnp("true", ["true"], {}), 0)
options.pid, channel = job, Channel.create(probe=True)
receiving, sending = control.open_pipe()
control.tell_ending(sending, "exited", exit_code=0)
modules = open("modules", "w")
supervised.main(options, receiving, channel, quiet=False)
print(*sys.modules, file=modules, flush=True)
channel.close()
"""


def among(modules, *packages):
    return [name for name in modules if f"{name}.".startswith(tuple(f"{p}." for p in packages))]


def test_little_is_imported_before_the_job_starts():
    script = """
import os, sys
from runvitals.cli.main import main
def fork():
    print(*sys.modules)
    raise SystemExit
os.fork = fork
main(["run", "--", "true"])
"""
    packages = os.pathsep.join([runvitals.__path__[0] + "/..", *sys.path])
    bare = [sys.executable, "-S", "-c", script]  # another package's .pth file may import anything
    modules = subprocess.check_output(bare, env=os.environ | {"PYTHONPATH": packages}, text=True)
    assert "runvitals.supervisor.launch" in modules.split()
    ours = [f"runvitals.{name}" for name in ("sampling", "recording", "analysis", "views")]
    assert among(modules.split(), *ours, "msgspec", "psutil", "shutil", "threading", "typing") == []


def test_a_job_that_has_left_is_summarised_without_the_code_that_looks_inside():
    result = subprocess.run([sys.executable, "-c", A_JOB_THAT_HAS_LEFT], capture_output=True)
    assert result.stderr.startswith(b"\ntrue ended with exit code 0")
    modules = Path("modules").read_text().split()
    ours = "recorder.error_stacks recorder.stack_recorder recorder.memory injob.probe.client"
    ours += " views.page views.top analysis.comparison export placement cluster doctor"
    others = "rich psutil jinja2 pandas numpy"
    assert among(modules, *(f"runvitals.{name}" for name in ours.split()), *others.split()) == []


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("pass", "ended with exit code 0"),
        ("{}['fox']", "raised KeyError: 'fox'"),
        (f"os.kill(os.getpid(), {signal.SIGKILL:d})", "SIGKILL"),
    ],
)
def test_the_summary_outlives_an_upgrade_of_the_package(ending, told, start):
    package = shutil.copytree(runvitals.__path__[0], "site/runvitals")
    # Only the recorder uses the copy. The probe has imports of its own.
    job = "env", "-u", "PYTHONPATH", sys.executable, "-c", f"import os; input(); {ending}"
    run = start(*RUN, *job, env=os.environ | {"PYTHONPATH": os.path.abspath("site")})
    wait_for_samples()
    shutil.rmtree(package)
    summary = run.communicate("\n")[1]
    assert told in summary
    assert "runvitals: " not in summary
