"""`record()` starts the probe in its own process, and leaves nothing of it behind."""

import sys
from pathlib import Path

import pytest

from runvitals.injob.probe.client import ask_for_stacks
from runvitals.injob.probe.folder import folders_of

from support import RUN, RUNVITALS, records, wait_for

ENTER = "import runvitals; {0} = runvitals.record('{0}', probe={1}); {0}.__enter__()"
LEAVE = "{}.__exit__(None, None, None)"
CHILD = """
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1)
child.stdout.readline()
"""


def answers(job, pid=None):
    folders = folders_of(job("os.environ.get('RUNVITALS_MARKS', '')"))
    return bool(ask_for_stacks([pid or job.pid], folders, 20))


def held(pid):
    return [len(list(Path(f"/proc/{pid}", name).iterdir())) for name in ("task", "fd")]


def test_it_comes_and_goes_with_each_block(puppet):
    job = puppet()
    before = held(job.pid)
    for name in ("first", "second"):
        job(ENTER.format(name, True))
        job(CHILD)
        assert answers(job) and answers(job, job("child.pid"))
        job("_ = child.communicate(b'\\n'); " + LEAVE.format(name))
        assert held(job.pid) == before
    assert job.finish() == ""


@pytest.mark.parametrize("order", [("inner", "outer"), ("outer", "inner")])
def test_it_stays_until_the_last_of_two_blocks_ends(puppet, order):
    job = puppet()
    before = held(job.pid)
    job(ENTER.format("outer", True))
    job(ENTER.format("inner", True))
    for name in order:
        assert answers(job) and held(job.pid)[0] == 2
        job(LEAVE.format(name))
    assert held(job.pid) == before


def test_a_block_leaves_the_probe_of_run_alone(puppet):
    job = puppet(*RUN)
    before = held(job.pid)
    job(ENTER.format("inner", True))
    recorder = wait_for(lambda: records("inner", "header"))[0]["recorder"]["pid"]
    assert answers(job) and not answers(job, recorder)
    job(LEAVE.format("inner"))
    assert answers(job) and held(job.pid) == before


def test_a_block_can_do_without_it(puppet):
    job = puppet()
    job(ENTER.format("plain", False))
    assert not answers(job) and held(job.pid)[0] == 1


def test_a_nested_run_has_none_in_its_own_processes(puppet):
    job = puppet(*RUN, sys.executable, RUNVITALS, "run", "-o", "inner", "--")
    recorder = wait_for(lambda: records("inner", "header"))[0]["recorder"]["pid"]
    assert answers(job)
    assert not answers(job, job("os.getppid()")) and not answers(job, recorder)
