"""The probe in a real job: that it starts, follows forks, and answers."""

import sys

from runvitals.core.stacks import own_frame
from runvitals.injob.probe.client import ask_for_stacks
from runvitals.injob.probe.folder import folders_of

RUN = [sys.executable, "-m", "runvitals", "run", "--quiet"]
FORKS_AND_WAITS = """
import os, sys
def wait():
    os.write(1, f"{os.getpid()} {os.environ['RUNVITALS_MARKS']}\\n".encode()); sys.stdin.read()
if child := os.fork():
    wait()
    os.waitpid(child, 0)
else:
    wait()
"""


def stacks_under(start, *flags):
    job = start(*RUN, *flags, "--", sys.executable, "-c", FORKS_AND_WAITS)
    channels = dict(job.stdout.readline().split() for _ in range(2))
    stacks = ask_for_stacks(map(int, channels), folders_of(min(channels.values())), 20)
    job.communicate()
    return stacks


def test_a_process_and_its_fork_each_tell_their_stacks(start):
    stacks = stacks_under(start).values()
    assert [own_frame(each.threads[0].frames).function for each in stacks] == ["wait", "wait"]
    assert {each.threads[0].frames[0].line for each in stacks} == {6, 9}


def test_no_probe_leaves_nothing_to_ask(start):
    assert stacks_under(start, "--no-probe") == {}


def test_no_probe_loads_nothing_into_the_job(start):
    script = "import sys; print([name for name in sys.modules if 'runvitals' in name])"
    job = start(*RUN, "--no-probe", "--", sys.executable, "-c", script)
    assert job.stdout.read() == "[]\n"
