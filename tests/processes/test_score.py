"""How `make score` judges recordings. These are made up, and scored as kept ones are."""

import subprocess
import sys
from pathlib import Path

from support import PROJECT
from support.streams import MadeUp


def keep(run, exit_code=0, crashes=False):
    folder = Path("kept/everyday_tuning", run)
    job = MadeUp(folder / "recording").samples(100, 100)
    job.end("signalled", signal=11, cause="SIGSEGV") if crashes else job.end(exit_code=exit_code)
    (folder / "exit_code").write_text(str(exit_code))
    (folder / "output").write_text("its last words")


def score(*arguments):
    command = [sys.executable, PROJECT / "benchmarks/findings/score.py", "--rescore=kept"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_a_problem_in_one_run_counts_against_the_job():
    keep("pool_counts_bigrams.1")
    keep("pool_counts_bigrams.2", crashes=True)
    keep("file_server_under_timeout.1", exit_code=124)
    result = score()
    assert (result.returncode, result.stderr) == (0, "")
    assert "WRONG pool_counts_bigrams.2 problem:killed" in result.stdout
    assert "in all: 1 of 2 healthy jobs without a problem (2 of 3 runs)" in result.stdout


def test_a_program_that_broke_does_not_pass_as_healthy():
    keep("pool_counts_bigrams.1", exit_code=1)
    result = score("pool_counts_bigrams")
    assert (result.returncode, "its last words" in result.stdout) == (1, True)
    assert "0 of 1 healthy jobs" in result.stdout


def test_no_score_comes_of_nothing():
    assert "holds no recording" in score().stderr
    assert "no such job: typo" in score("typo").stderr
