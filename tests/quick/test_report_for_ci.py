"""`report --csv`, the files that it writes, and its checks."""

import csv
import io
import json
import os
import resource
import time
from pathlib import Path

import pytest

from runvitals.recording.events import Phase
from runvitals.views.progress import progress

from support import MIB, assert_one_clear_line, cli, warnings_in
from support.streams import START, MadeUp, reading


def rows(*flags):
    result = cli("report", "out", "--csv", "-", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_the_csv_has_the_chosen_attempt_and_all_its_nodes():
    for node, start, total in [("a", 0, 1), ("a", 100, 2), ("b", 100, 3)]:
        MadeUp(node=node, time=START + start).samples(total, total).end()
    seen = {(row["attempt"], row["node"], row["job.memory.used_bytes"]) for row in rows()}
    assert seen == {("2", "a", "2"), ("2", "b", "3")}
    assert [row["time"] for row in rows("--attempt", 1)] == [
        "2023-11-14T22:13:20.000+00:00",
        "2023-11-14T22:13:21.000+00:00",
    ]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("-bash", "'-bash"),
        ('a;"+1', "a;'\"+1"),
        ("\t=1\r\n", "\\t=1\\r\\n"),
        ('été, "x-1"', 'été, "x-1"'),
    ],
)
def test_names_are_never_formulas(name, cell):
    job = MadeUp(node=name)
    job.writer.write([Phase(0, 10, name)])
    job.samples(100, processes=[reading(name=name, rss_bytes=1)]).end()
    [sample], [process] = rows(), rows("--table", "processes")
    assert sample["node"] == sample["phase"] == process["name"] == cell


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--html", "out"], "Is a directory"),
        (["--csv", "new/"], "not the name of a file"),
        (["--csv", ""], "not the name of a file"),
        (["--csv", "nowhere/x.csv"], "cannot write nowhere/x.csv"),
        (["--csv", "x", "--html", "./x"], "the same place"),
        (["--csv", "/dev/stdout", "--json"], "the same place"),
        (["--table", "marks"], "no --csv"),
        (["--max-memory", "8"], "--max-memory"),
    ],
)
def test_bad_arguments(flags, words):
    MadeUp().samples(100, 100).end()
    assert_one_clear_line(cli("report", "out", *flags), words)
    assert os.listdir() == ["out"]


def test_nothing_is_lost_to_a_write():
    MadeUp().samples(*range(1, 500)).end()
    [part] = Path("out").glob("*.jsonl")
    before = part.read_bytes()
    assert_one_clear_line(cli("report", "out", "--csv", part), "recording")
    assert part.read_bytes() == before

    renamed = Path("mine.txt")
    renamed.write_bytes(before)
    assert_one_clear_line(cli("report", renamed, "--csv", renamed), "recording")
    assert renamed.read_bytes() == before
    with renamed.open("ab") as log:
        cli("report", "out", "--csv", "/dev/stderr", capture_output=False, stderr=log)
    assert renamed.read_bytes().startswith(before + b"time,")
    renamed.unlink()

    Path("old.csv").write_text("old")
    Path("old.csv").chmod(0o600)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    result = cli("report", "out", "--csv", "old.csv", preexec_fn=small_disk)
    assert_one_clear_line(result, "old.csv", "too large", exit_code=1)
    assert (Path("old.csv").read_text(), sorted(os.listdir())) == ("old", ["old.csv", "out"])
    Path("link.csv").symlink_to("old.csv")
    assert cli("report", "out", "--csv", "link.csv").returncode == 0
    assert Path("old.csv").read_text().startswith("time,")
    assert Path("old.csv").stat().st_mode & 0o777 == 0o600


def test_each_node_is_held_to_the_limit_with_its_ranks_together():
    for pid, node in enumerate("aab"):
        held = {"job.memory.unreclaimable_bytes": 300 * MIB}
        MadeUp(node=node, pid=pid + 10).samples(400 * MIB, 400 * MIB, metrics=held).end()
    assert cli("report", "out", "--max-memory", "600MiB").returncode == 0
    [line] = warnings_in(cli("report", "out", "--max-memory", "599MiB").stderr)
    assert "held 600 MiB on a," in line


@pytest.mark.parametrize(("signal", "exit_code"), [("SIGSEGV", 3), ("SIGINT", 0), (None, 0)])
def test_only_a_problem_fails(signal, exit_code):
    job = MadeUp().samples(100, 100)
    job.end("signalled", signal=11, cause=signal) if signal else job.end()
    result = cli("report", "out", "--fail-on-problem")
    assert (result.returncode, "died by SIGSEGV" in result.stderr) == (exit_code, bool(exit_code))
    assert ("[killed]" in result.stderr) == bool(exit_code)  # the kind, for --ignore
    assert cli("report", "out").returncode == 0


@pytest.mark.parametrize("flags", [["--fail-on-problem"], ["--max-memory", "1TiB"]])
def test_a_check_of_what_was_not_measured_does_not_pass(flags):
    MadeUp().end()
    result = cli("report", "out", *flags)
    assert (result.returncode, "no process was seen" in result.stderr) == (1, True)

    MadeUp("cut").samples(100, 100).writer.close()
    result = cli("report", "cut", *flags)
    assert (result.returncode, "cut off after 1.0 s" in result.stderr) == (1, True)


def test_progress_is_shown_only_after_a_second(monkeypatch, capsys):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with progress("working", 4) as advance:
        for seconds in (0.5, 0.6, 1, 10):
            now += seconds
            advance(1)
    assert capsys.readouterr() == ("", "runvitals: working, 50%\nrunvitals: working, 100%\n")


def test_a_check_that_passes_prints_the_figure_that_it_judged():
    held = {"job.memory.unreclaimable_bytes": 300 * MIB, "job.memory.limit_bytes": 8000 * MIB}
    MadeUp().samples(735 * MIB, 735 * MIB, metrics=held).end()
    result = cli("report", "out", "--json", "--max-memory", "400MiB", "--fail-on-problem")
    assert (result.returncode, json.loads(result.stdout)["peak_memory_bytes"]) == (0, 735 * MIB)
    assert result.stderr.splitlines() == [
        "runvitals: passed: no problem was found",
        "runvitals: passed: the job held 300 MiB, which is within the 400 MiB allowed; "
        "its peak of 735 MiB includes mapped files, which do not count",
    ]
    result = cli("report", "out", "--max-memory", "200MiB", "--fail-on-problem")
    failure, passed = result.stderr.splitlines()
    assert (result.returncode, "100 MiB over" in failure, "passed" in passed) == (3, True, True)
