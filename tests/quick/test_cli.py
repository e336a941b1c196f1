"""The command's output, and its answers to bad input."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import runvitals
from runvitals.core import units

from support import (
    PROJECT,
    RUNVITALS,
    assert_one_clear_line,
    cli,
    cli_json,
)
from support.streams import MadeUp

NO_SUCH_PID = 2**22 + 1


def test_a_snapshot_without_a_pid_has_limits_but_no_job(source):
    snapshot = cli_json("snapshot")
    keys = "format node time metrics processes devices missing missing_codes sources"
    assert " ".join(snapshot) == keys
    assert (snapshot["format"], snapshot["processes"]) == (1, [])
    assert {"job.memory.limit_bytes", "job.memory.headroom_bytes"} <= set(snapshot["metrics"])
    assert snapshot["missing"]["job.memory.used_bytes"] == "no job was named"
    assert snapshot["sources"]["host.memory"] == {"source": source, "age_seconds": 0, "skipped": []}


def test_a_snapshot_of_our_own_parent_leaves_us_out(source):
    processes = cli_json("snapshot", "--pid", os.getpid())["processes"]
    assert [(process["pid"], process["role"]) for process in processes] == [(os.getpid(), "main")]
    assert None not in processes[0].values()


def test_the_table_names_limits_and_what_is_unknown():
    lines = cli("snapshot", "--root", PROJECT / "tests/fixtures/guest-v2").stdout.splitlines()
    assert "Job memory     limit 256 MiB (cgroup v2 /job), headroom 255 MiB" in lines
    assert "Job CPU        cores 0.5 (cgroup quota)" in lines
    assert "/dev/shm       unknown: a copy of a machine does not show it" in lines


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "VERB"),
        (["frobnicate"], "frobnicate"),
        (["run"], "name a command"),
        (["run", "--"], "name a command"),
        (["run", "--interval", "0", "true"], "interval must be"),
        (["run", "--interval", "nan", "true"], "interval must be"),
        (["run", "--interval", "soon", "true"], "soon"),
        (["run", "-o", "", "true"], "empty"),
        (["watch", "abc"], "abc"),
        (["watch", NO_SUCH_PID], f"no running process has PID {NO_SUCH_PID}"),
        (["watch", 1, "-o", "notes.txt"], "not a folder"),
        (["snapshot", "--pid", 0], "PID 0"),
        (["snapshot", "--pid", -1], "PID -1"),
        (["snapshot", "--pid", 10**30], "no running process"),
        (["snapshot", "--root", "nowhere"], "not a folder"),
        (["snapshot", "--root", ""], "not a folder"),
        (["snapshot", "--root", "empty"], "no proc folder"),
        (["snapshot", "--root", PROJECT / "tests/fixtures/guest-v2", "--pid", 5], "PID 5"),
        (["report"], "no recording under .runvitals"),
        (["report", ""], "empty"),
        (["report", "nowhere"], "nowhere"),
        (["report", "empty"], "holds no recording"),
        (["report", "notes.txt"], "not a runvitals recording"),
        (["report", "metrics.jsonl"], "not a runvitals recording"),
        (["report", sys.executable], "not a runvitals recording"),
        (["report", "/dev/zero"], "/dev/zero"),
    ],
)
def test_bad_input_gets_one_clear_line(arguments, words):
    Path("empty").mkdir()
    Path("notes.txt").write_text("notes\n")
    Path("metrics.jsonl").write_text('{"kind": "sample"}\n')
    assert_one_clear_line(cli(*arguments), words)


def test_an_attempt_that_does_not_exist():
    MadeUp().samples(100).end()
    assert_one_clear_line(cli("report", "out", "--attempt", 2), "no attempt 2")


def test_watching_into_a_folder_that_cannot_be_written():
    result = cli("watch", os.getpid(), "-o", "/proc/nowhere")
    assert_one_clear_line(result, "cannot record to /proc/nowhere", exit_code=1)


def test_a_reader_that_has_gone_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([RUNVITALS, "snapshot"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("pid", ["7", 1.5])
def test_the_library_refuses_what_is_no_pid(pid):
    with pytest.raises(runvitals.InputError, match="whole number"):
        runvitals.snapshot(pid)


def test_the_library_refuses_what_is_no_root():
    with pytest.raises(runvitals.InputError, match="a root is a folder"):
        runvitals.snapshot(root=5)


def test_a_missing_pandas_says_what_to_install():
    MadeUp().samples(100).end()
    script = (
        "import sys, runvitals; sys.modules['pandas'] = None; runvitals.load('out').to_pandas()"
    )
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert stderr.endswith("to_pandas() needs pandas: pip install pandas\n")


def test_every_public_name_loads():
    assert all(callable(getattr(runvitals, name)) for name in runvitals.__all__)
    assert not hasattr(runvitals, "nothing")


def test_the_metric_reference_is_the_catalogues():
    script = PROJECT / "tools" / "metric_reference.py"
    generated = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    page = PROJECT / "docs" / "reference" / "metrics.md"
    assert generated == page.read_text(), "run `make docs`"


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (units.size, None, "-"),
        (units.size, 0, "0 B"),
        (units.size, 287 << 20, "287 MiB"),
        (units.size, (1 << 30) - 1, "1.0 GiB"),
        (units.duration, 27.2, "27 s"),
        (units.duration, 3599.9, "1 h 0 min"),
        (units.duration, 605, "10 min 5 s"),
        (units.duration, 7 * 86400 + 3600, "7 d 1 h"),
        (units.percent, 0.001, "<1%"),
        (units.decimal, 10.0, "10"),
    ],
)
def test_units(show, value, text):
    assert show(value) == text
