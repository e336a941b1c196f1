"""The summary's line for where a job stood when it was ended from outside."""

import signal

import pytest

from runvitals.recording.diagnostics import Stacks
from runvitals.views.summary import summary

from support.cases import Recording, process
from support.stacks import launcher, rank, stacks_of, thread

BUSY = stacks_of(10, thread("draw", wait="running", activity="computing"))


def seen(reason, *stacks, seconds_more=1):
    readings = [process(each.pid, role=each.role, rank=each.rank) for each in stacks]
    recording = Recording().sample(*readings, count=10)
    recording.add(Stacks(recording.t, reason, list(stacks)))
    return recording.sample(*readings, count=seconds_more)


def test_a_job_that_is_told_to_stop_is_shown_at_its_line_and_not_at_its_workers():
    worker = stacks_of(11, thread("decode", wait="running", activity=None))
    report = seen("stop", BUSY, worker).end(signal=signal.SIGTERM).report()
    assert "\nStood at   main process (pid 10): train.py:4 in draw\n" in summary(report, None)
    assert [each.kind for each in report.findings] == ["stopped"]


def test_ranks_under_a_launcher_that_exits_with_a_code_of_its_own():
    odd = rank(1, thread("evaluate", wait="running", activity=None))
    report = seen("stop", launcher(), rank(0), odd, rank(2)).end(1).report()
    assert report.stood_at == (
        "rank 1: train.py:8 in evaluate; ranks 0, 2: train.py:4 in step, in a collective"
    )


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_with_no_time_for_a_look_those_of_a_standstill_are_given_with_their_age(number):
    report = seen("stall", BUSY, seconds_more=40).end(signal=number).report()
    assert "train.py:4 in draw, as last seen 4" in report.stood_at


def test_nothing_of_a_job_that_ends_well_or_long_after_the_signal():
    assert seen("stop", BUSY).end(0).report().stood_at is None
    assert seen("stop", BUSY, seconds_more=200).end(1).report().stood_at is None
