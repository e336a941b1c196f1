"""Which streams of a folder belong together, and in what order."""

import pytest

import runvitals
from runvitals.recording.folders import next_sequence
from runvitals.recording.format import Machine
from runvitals.sources.launcher import run_ids

from support.streams import START, MadeUp


def write(node, time, boot=None, **header):
    machine = Machine("Linux", 4096, boot)
    job = MadeUp(node=node, time=time, machine=machine, sequence=next_sequence("out"), **header)
    job.samples(*[1] * 10).end()


def attempts():
    return ["".join(s.header.node for s in each) for each in runvitals.load("out").attempts]


@pytest.mark.parametrize("set_back", [15, 3600], ids=["into the first", "to before it"])
def test_attempts_keep_their_order_when_the_clock_is_set_back(set_back):
    write("a", START, "boot", monotonic=100.0)
    write("b", START + 20 - set_back, "boot", monotonic=120.0)
    assert attempts() == ["a", "b"]


def test_so_they_do_across_machines():
    write("a", START, "one", monotonic=100.0)
    write("b", START - 3600, "another", monotonic=101.0)
    assert attempts() == ["a", "b"]


def test_streams_stay_together_when_the_clock_steps_between_their_starts():
    write("a", START, "boot", monotonic=100.0)
    write("b", START + 3600, "boot", monotonic=101.0)
    assert attempts() == ["ab"]


def test_runs_at_one_time_are_told_apart_by_their_ids():
    for node, run in ["a1", "b2", "c1", "d2"]:
        write(node, START, run=run)
    assert attempts() == ["ac", "bd"]


def test_the_ranks_of_a_launch_meet_whatever_their_clocks_say_and_a_later_launch_is_apart():
    write("a", START, run="1", launch="0", rank=0)
    write("b", START + 600, run="1", launch="0", rank=1)
    write("c", START + 900, run="1", launch="1", rank=2)
    assert attempts() == ["ab", "c"]


@pytest.mark.parametrize(
    ("variables", "ids"),
    [
        ({}, (None, None)),
        ({"SLURM_JOB_ID": "7"}, ("slurm-7/0", None)),
        (
            {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": "1", "SLURM_STEP_ID": "2"},
            ("slurm-7/1", "2"),
        ),
        ({"TORCHELASTIC_RUN_ID": "x"}, ("torchrun-x/0", "torchrun-x")),
        ({"TORCHELASTIC_RUN_ID": "none"}, (None, None)),
    ],
)
def test_a_run_is_known_by_its_launcher(variables, ids):
    assert run_ids(variables) == ids
