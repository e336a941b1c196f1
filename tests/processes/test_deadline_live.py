"""The deadline of a real job, with a stand-in for squeue."""

import time

import pytest

from support import RUN, cli, records, report, wait_for, wait_for_samples, warnings_in
from support.squeue import Squeue

LOOP = """
import select, time
step = 0
while not select.select([0], [], [], 0.02)[0]:
    runvitals.mark(step := step + 1, total_steps=10**8)
"""


@pytest.fixture
def squeue(monkeypatch, clean_surroundings):
    return Squeue(monkeypatch)


def test_a_running_job_shows_the_time_left(puppet, squeue):
    squeue.says("2:30:00", "3:00:00")
    job = puppet(*RUN)
    [deadline] = wait_for(lambda: records(kind="deadline"))
    assert deadline["time"] == pytest.approx(time.time() + 9000, abs=60)
    assert report()["seconds_left"] == pytest.approx(9000, abs=120)
    assert ", with 2 h " in cli("report", "out").stdout.splitlines()[0]
    assert "left" not in job.finish()


def test_a_squeue_that_hangs_holds_up_nothing_and_is_not_the_jobs(puppet, squeue):
    squeue.hangs()
    job = puppet(*RUN)
    wait_for(lambda: squeue.calls)
    wait_for_samples(5)
    assert warnings_in(job.finish()) == []
    assert [each["pid"] for each in report()["processes"]] == [job.pid]


def test_the_jobs_own_call_is_not_counted_either(puppet, squeue):
    squeue.hangs()
    job = puppet(*RUN[:-1], "--", "env", "SLURM_RESTART_COUNT=1")
    job("runvitals.monitor(save_before_deadline=print).step()")
    wait_for(lambda: len(squeue.calls) == 2)
    wait_for_samples(5)
    job.finish()
    assert {"squeue", "cat"}.isdisjoint(each["name"] for each in report()["processes"])


def test_a_helper_that_was_first_seen_before_its_exec_leaves_the_job(puppet):
    job = puppet(*RUN)
    job("reading, writing = os.pipe()")
    become = "os.setpgid(0, 0), os.execvpe('sleep', ['sleep', '60'], {'RUNVITALS_HELPER': '1'})"
    child = job(f"os.fork() or (os.read(reading, 1), {become})")
    wait_for(lambda: child in [each["pid"] for each in records(kind="process")])
    job("os.write(writing, b'.')")
    wait_for(lambda: records(kind="exit"))
    assert "sleep" not in [each["name"] for each in records(kind="process")]
    job(f"os.kill({child}, signal.SIGKILL)")
    assert report()["findings"] == []


def test_a_slow_run_is_warned_once(puppet, squeue):
    squeue.says("1:00", "1:00")
    job = puppet(*RUN)
    job.tell(LOOP)
    warning = job.process.stderr.readline()
    assert "will not finish in time" in warning
    assert " of 100000000, " in warning
    assert "--time=" in warning
    wait_for_samples(5)
    assert warnings_in(job.finish()) == []
    assert records(kind="step")[-1]["total"] == 10**8
