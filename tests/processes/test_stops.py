"""Real jobs that are stopped, with a shell in the place of Slurm's batch script."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from support import RUN, RUNVITALS, Puppet, cli, records, report, wait_for, wait_for_samples

JOB = " ".join(map(str, [*RUN, "sleep", "600"]))


def stopped():
    return [each["evidence"]["by"] for each in report()["findings"] if each["kind"] == "stopped"]


@pytest.fixture
def batch(start):
    def submit(script):
        with open("job.out", "a") as output:
            script = f"export SLURM_TASK_PID=$$; {script}"
            environment = os.environ | {"SLURM_JOB_ID": "12"}
            shell = start("bash", "-c", script, env=environment, stdout=output, stderr=output)
        wait_for(lambda: records(kind="slurm_output"))
        wait_for_samples()
        return shell

    return submit


def slurm_writes(why):
    with open("job.out", "a") as output:
        now = time.strftime("%FT%T")
        print(f"error: *** JOB 12 ON n1 CANCELLED AT {now} DUE TO {why} ***", file=output)


def kill_all(shell):
    recorder = psutil.Process(records(kind="header")[0]["recorder"]["pid"])
    os.killpg(shell.pid, signal.SIGKILL)
    wait_for(lambda: not recorder.is_running() or recorder.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    "script", [f"{JOB}; :", f"({JOB}; :) 2>&1 | cat; :"], ids=["plain", "piped"]
)
def test_the_summary_comes_when_only_the_batch_script_is_signalled(batch, script):
    slurm_writes("JOB REQUEUE")  # of the attempt before
    shell = batch(script)
    slurm_writes("TIME LIMIT")
    shell.terminate()
    wait_for(lambda: "Slurm stopped the job at its time limit" in Path("job.out").read_text())
    wait_for_samples()
    assert "`runvitals report out` will tell more" in Path("job.out").read_text()
    assert psutil.Process(records(kind="header")[0]["pid"]).status() == psutil.STATUS_SLEEPING
    kill_all(shell)
    os.remove("job.out")
    assert stopped() == ["time_limit"]


def test_a_script_that_leaves_the_job_behind_is_no_proof_of_a_cancellation(batch):
    shell = batch(f"{JOB} & read")
    print(file=shell.stdin, flush=True)
    wait_for(lambda: "end it with `wait`" in Path("job.out").read_text())
    kill_all(shell)
    assert stopped() == ["unknown"]


def test_the_report_reads_the_line_that_the_recorder_did_not_live_to_see(batch):
    shell = batch(f"{JOB} 2>elsewhere; :")
    kill_all(shell)
    assert stopped() == []
    slurm_writes("PREEMPTION")
    assert stopped() == ["preemption"]


def test_a_parent_that_leaves_the_job_in_the_background_has_not_stopped_it(batch):
    shell = batch(f"({JOB} & read <&3) 3<&0; touch left; read")
    print(file=shell.stdin, flush=True)
    wait_for(Path("left").exists)
    wait_for_samples()
    assert (records(kind="stop"), Path("job.out").read_text()) == ([], "")


def test_a_job_that_exits_on_a_signal_was_stopped(puppet):
    job = puppet(*RUN)
    job("signal.signal(signal.SIGHUP, lambda *_: os._exit(1))")
    wait_for_samples()
    job.process.send_signal(signal.SIGHUP)
    assert "stopped by SIGHUP" in job.process.stderr.read()
    assert (stopped(), report()["outcome"]["kind"]) == (["hangup"], "failed")


def test_a_hangup_under_nohup_stops_nothing(puppet):
    job = puppet("nohup", *RUN)
    wait_for_samples()
    job.process.send_signal(signal.SIGHUP)
    wait_for_samples()
    job.tell("os._exit(1)")
    job.finish()
    assert stopped() == []


@pytest.mark.parametrize("flags", [[], ["--quiet"]])
def test_the_termination_log_has_the_verdict_after_the_jobs_own_words(flags):
    script = "open('log', 'w').write('é' * 1900); raise KeyError('fox')"
    cli("run", *flags, "--termination-log", "log", "--", sys.executable, "-c", script)
    own, _, ours = Path("log").read_text().partition("\n")
    assert own == "é" * 1900
    assert "raised KeyError: 'fox'" in ours
    assert Path("log").stat().st_size <= 4096


def test_the_termination_log_has_a_warning_only_until_the_job_ends(puppet):
    Path("log").write_text("runvitals: the verdict on an earlier run\n")
    job = puppet(RUNVITALS, "run", "--termination-log", "log", *RUN[2:])
    wait_for_samples()
    assert Path("log").read_text() == ""
    os.truncate(next(Path("out").glob("*.jsonl")), 0)
    wait_for(lambda: "was truncated" in Path("log").read_text())
    job.finish()
    assert Path("log").read_text().startswith("runvitals: puppet.py ended with exit code 0")
    assert "last warning" not in Path("log").read_text()


@pytest.mark.parametrize("path", ["missing/log", "fifo", "."])
def test_a_termination_log_that_cannot_be_written_costs_one_warning(path):
    os.mkfifo("fifo")
    result = cli("run", "--quiet", "--termination-log", path, "--", "sh", "-c", "exit 3")
    [warning] = result.stderr.splitlines()
    assert (result.returncode, "cannot write to" in warning) == (3, True)


def test_the_command_is_not_taken_for_the_termination_log():
    result = cli("run", "--termination-log", "python", Puppet.COMMAND[1])
    assert (result.returncode, os.listdir()) == (2, [])
