"""The examples, and what the verbs and the library say of real jobs."""

import resource
import subprocess
import sys

import psutil
import pytest

from support import (
    EXAMPLES,
    RUN,
    cli,
    cli_json,
    report,
    wait_for,
    wait_for_samples,
)

HOSTILE = b"\x1b[2J[red]x\n\xff"


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_stay_text_in_a_terminal(puppet, encoding, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    job = puppet(*RUN)
    job(f"rename({HOSTILE!r}); p = runvitals.phase('é\\x1b]0;x\\x07'); p.__enter__()")
    wait_for_samples()
    snapshot = cli("snapshot", "--pid", job.pid)
    job.tell("os._exit(1)")  # a healthy run's summary has no table of processes
    job.finish()
    for result in snapshot, cli("report", "out"):
        assert r"\x1b[2J[red]x\n\xff" in result.stdout
        assert "\x1b" not in result.stdout
    assert report()["phase"] == "é\x1b]0;x\x07"


def test_the_demo_job(start):
    run = start(*RUN, sys.executable, EXAMPLES / "demo.py", 40)

    def demo_with_its_workers():
        family = psutil.Process(run.pid).children()
        return next((each for each in family if len(each.children()) == 4), None)

    # It is held still until the recorder has seen it, however late that starts.
    (demo := wait_for(demo_with_its_workers)).suspend()
    wait_for_samples()
    demo.resume()
    assert "demo.py ended with exit code 0" in run.communicate()[1]
    assert [process["role"] for process in report()["processes"]] == ["main", *["worker"] * 4]
    assert report()["step"] == 40


def test_the_training_loop_example():
    result = subprocess.run([sys.executable, EXAMPLES / "in_the_loop.py"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"job.memory.used_bytes" in result.stdout


def warnings(*flags, **options):
    return [each["kind"] for each in cli_json("doctor", *flags, **options)["warnings"]]


def test_a_low_open_file_limit(puppet):
    job = puppet()
    psutil.Process(job.pid).rlimit(resource.RLIMIT_NOFILE, (256, 256))
    assert "few_open_files" in warnings("--pid", job.pid)
