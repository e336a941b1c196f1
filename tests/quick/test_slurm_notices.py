"""Slurm's line in a job's output, and which recording it belongs to."""

import os
import time
from pathlib import Path

import pytest

from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.stop_watcher import StopWatcher
from runvitals.recording.slurm_notices import most_telling, parse_notices
from runvitals.recording.stops import SlurmOutput

from support import report, wait_for
from support.streams import START, MadeUp

AT = "CANCELLED AT 2026-12-31T04:40:01"
OVER = "slurmstepd: error: StepId=12.{} exceeded memory limit (300 > 200), being killed\n"
NOTIFIED = "slurmstepd: error: Exceeded job memory limit\n"


@pytest.mark.parametrize(
    ("text", "step", "reason"),
    [
        (f"slurmstepd-n1: error: *** JOB 12 ON n1 {AT} DUE TO TIME LIMIT ***", None, "time_limit"),
        (
            f" 40%|##  |[2026] error: *** JOB 12 ON a.b-1 {AT} DUE TO PREEMPTION ***",
            "0",
            "preemption",
        ),
        (f"*** STEP 12.3 ON n1 {AT} DUE TO JOB REQUEUE ***", "3", "requeue"),
        (f"*** STEP 12.3+1 ON n1 {AT} DUE TO TASK FAILURE ***", "3", "task_failure"),
        (
            f"*** JOB 12 ON n1 {AT} DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***",
            None,
            "node_failure",
        ),
        (f"*** JOB 12 ON n1 {AT} ***", None, "cancelled"),
        (f"*** JOB 12 ON n1 {AT} DUE to SIGNAL Terminated ***", None, "cancelled"),
        (f"*** STEP 12.0 ON n1 {AT} ***", "0", "step_cancelled"),
        (f"*** STEP 12.0 ON n1 {AT} ***\n*** JOB 12 ON n1 {AT} ***", "0", "cancelled"),
        (f"*** JOB 120 ON n1 {AT} ***", None, None),
        (f"*** STEP 12.1 ON n1 {AT} ***", "0", None),
        (f"*** STEP 12.1 ON n1 {AT} ***", None, None),
        (OVER.format("batch") + f"*** JOB 12 ON n1 {AT} ***", None, "memory"),
        (OVER.format(0) + f"*** STEP 12.0 ON n1 {AT} ***", "0", "memory"),
        (NOTIFIED + f"*** JOB 12 ON n1 {AT} ***", None, "memory"),
        (OVER.format(0) + NOTIFIED + f"*** JOB 12 ON n1 {AT} ***", "1", "cancelled"),
    ],
)
def test_slurms_lines(text, step, reason):
    notice = most_telling(each.notice for each in parse_notices(text.encode(), "12", step))
    assert (notice and notice.reason) == reason


def line(seconds, why, utc_offset=0):
    at = time.strftime("%FT%T", time.gmtime(START + seconds + utc_offset))
    return f"slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT {at} DUE TO {why} ***\n"


def attempt(seconds=0, utc_offset=0):
    job = MadeUp(time=START + seconds)
    job.writer.write([SlurmOutput(0, os.path.abspath("job.out"), "12", None, utc_offset)])
    return job.samples(*[100] * 10)


def reasons(*arguments):
    findings = report("out", *arguments)["findings"]
    return [each["evidence"].get("slurm_reason") for each in findings]


def test_each_attempt_of_a_requeued_job_finds_its_own_line():
    attempt(), attempt(200), attempt(400)
    Path("job.out").write_text(line(10, "JOB REQUEUE") + "x" * 99_999 + line(410, "TIME LIMIT"))
    assert [reasons("--attempt", n) for n in "123"] == [["requeue"], [], ["time_limit"]]


def test_the_line_is_in_the_nodes_time_zone():
    attempt(utc_offset=-19800)
    Path("job.out").write_text(line(10, "PREEMPTION", -19800))
    assert reasons() == ["preemption"]


@pytest.mark.parametrize("seconds", [-0.5, 10, 30], ids=["before", "at once", "later"])
def test_a_command_that_exited_by_itself_was_not_stopped(seconds):
    attempt().end(exit_code=1)
    Path("job.out").write_text(line(seconds, "TIME LIMIT"))
    assert reasons() == []


@pytest.mark.parametrize("make", [str, os.mkfifo, os.mkdir, lambda p: os.symlink("/dev/zero", p)])
def test_an_output_that_is_gone_or_no_file_is_harmless(make):
    attempt()
    make("job.out")
    assert reasons() == []


def test_a_containers_time_zone_does_not_move_the_stop():
    local_offset = time.localtime(START).tm_gmtoff
    job = attempt(utc_offset=local_offset + 3600)
    job.t = 10_000
    job.samples(100)
    Path("job.out").write_text(line(10_000, "TIME LIMIT", local_offset))
    [found] = report("out")["findings"]
    assert found["evidence"]["elapsed_seconds"] == pytest.approx(10_000, abs=1)


@pytest.mark.parametrize(("age", "is_noted"), [(10, True), (3000, False), (18_000, True)])
def test_a_cancellation_that_the_job_got_over_does_not_explain_its_failure(age, is_noted):
    output, now = Path("slurm-12.out"), time.time()
    output.touch()
    options = RecorderOptions("run", None, 1, pss=False)
    options.time -= 5000
    watcher = StopWatcher(options, {"SLURM_JOB_ID": "12", "SLURM_SUBMIT_DIR": "."}, None)
    wait_for(lambda: watcher.take_records(None))
    at = time.strftime("%FT%T", time.localtime(now - age))
    output.write_text(f"*** JOB 12 ON n1 CANCELLED AT {at} ***")
    assert (watcher._notice() is not None) == is_noted
