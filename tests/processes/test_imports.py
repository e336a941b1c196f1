"""What `run` imports and when: little before the job, and none of ours once it is under way."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import runvitals
from runvitals.cli.main import main
from runvitals.supervisor import supervisor

from support import RUN, cli, wait_for_samples

# The supervisor has told the ending before the recorder starts.
A_JOB_THAT_HAS_LEFT = """
import os, sys
from runvitals.injob.channel import Channel
from runvitals.recorder import control, supervised
from runvitals.recorder.options import RecorderOptions

options = RecorderOptions("run", "out", 1, True)
options.command, options.reaper = sys.argv[2:], os.getpid()
os.waitpid(job := os.posix_spawnp("true", ["true"], {}), 0)
options.pid, channel = job, Channel.create(probe=True)
(receiving, sending), code = control.open_pipe(), 0
exec(sys.argv[1])
control.tell_ending(sending, "exited", exit_code=code)
modules = open("modules", "w")
supervised.main(options, receiving, channel, quiet=False)
print(*sys.modules, file=modules, flush=True)
channel.close()
"""
SENDS_A_STEP = """
import runvitals
os.environ["RUNVITALS_MARKS"] = channel.announced(None)
runvitals.mark(7)
"""


def among(modules, *packages):
    return [name for name in modules if f"{name}.".startswith(tuple(f"{p}." for p in packages))]


@pytest.mark.parametrize(("options", "spared"), [([], ["argparse"]), (["--quiet"], [])])
def test_little_is_imported_before_the_job_starts(options, spared):
    script = """
import os, sys
from runvitals.cli.main import main
def fork():
    print(*sys.modules)
    raise SystemExit
os.fork = fork
main(["run", *sys.argv[1:], "--", "true"])
"""
    packages = os.pathsep.join([runvitals.__path__[0] + "/..", *sys.path])
    # Another package's .pth file may import anything.
    bare = [sys.executable, "-S", "-c", script, *options]
    modules = subprocess.check_output(bare, env=os.environ | {"PYTHONPATH": packages}, text=True)
    assert "runvitals.supervisor.launch" in modules.split()
    ours = [f"runvitals.{name}" for name in ("sampling", "recording", "analysis", "views")]
    others = "msgspec", "psutil", "shutil", "threading", "typing"
    assert among(modules.split(), *ours, *others, *spared) == []


def test_the_defaults_are_the_same_with_and_without_the_parser(monkeypatch):
    def note(command, options, *, quiet):
        calls.append((command, quiet, vars(options) | {"time": 0, "monotonic": 0}))

    calls = []
    monkeypatch.setattr(supervisor, "run", note)
    monkeypatch.setattr(sys, "path", [*sys.path])
    main(["run", "--", "job", "--quiet", "--"])
    main(["run", "job", "--quiet", "--"])
    assert calls[0] == calls[1]
    assert calls[0][0] == ["job", "--quiet", "--"]


def after_it_has_left(setup="", command=("true",), **variables):
    """The summary, and the modules that the recorder imported."""
    recorder = [sys.executable, "-c", A_JOB_THAT_HAS_LEFT, setup, *command]
    result = subprocess.run(recorder, capture_output=True, text=True, env=os.environ | variables)
    return result.stderr, Path("modules").read_text().split()


def test_a_job_that_succeeded_unseen_is_summarised_without_the_analysis():
    summary, modules = after_it_has_left()
    assert among(modules, "runvitals.analysis", "runvitals.recording.reader", "pathlib") == []
    headline, memory, record = filter(None, summary.splitlines())
    assert headline.startswith("true ended with exit code 0 after ")
    assert memory.startswith("Memory     not measured: no process was seen; the limit is ")
    assert {headline, memory, record} <= {*cli("report", "out").stdout.splitlines()}


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ({"setup": "code = 3"}, "exit code 3"),
        ({"setup": "control.tell(sending, largest_rss=300 << 20)"}, "peak 300 MiB"),
        ({"setup": SENDS_A_STEP}, "at step 7"),
        ({"setup": "options.termination_log = 'log'"}, "CPU"),
        ({"command": ["sbatch", "job.sh"]}, "sbatch only submits the job"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "CPU"),
    ],
)
def test_whatever_more_is_known_of_a_job_that_has_left_gets_the_whole_summary(how, told):
    summary, modules = after_it_has_left(**how)
    assert told in summary
    assert "runvitals.analysis.report" in modules


def test_a_job_that_has_left_is_summarised_without_the_code_that_looks_inside():
    summary, modules = after_it_has_left("code = 1")
    assert summary.startswith("\ntrue ended with exit code 1")
    assert "runvitals.recording.packing" in modules  # or an upgrade could take it away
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
