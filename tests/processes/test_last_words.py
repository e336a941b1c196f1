"""What the recorder keeps of a job's stderr, and when."""

import os
import sys
from pathlib import Path

import pytest

from support import RUNVITALS, cli, records, wait_for


def last_words(script, *flags, earlier=""):
    Path("log").write_text(earlier)
    with open("log", "a") as log:
        cli("run", "-o", "out", *flags, "--", "sh", "-c", script, capture_output=False, stderr=log)
    return [line for record in records(kind="last_words") for line in record["lines"]]


def test_only_the_jobs_own_lines_are_kept_and_without_secrets():
    script = r"printf '1%%\r2%%\nrunvitals: low\n  more\nbad --password=hunter2\n' >&2; exit 3"
    assert last_words(script, earlier="of an earlier run\n") == ["2%", "bad --password=***"]


def test_a_secret_of_several_lines_is_masked():
    begin, end = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
    Path("text").write_text(
        "\n".join([begin, "Ab1" * 20, "Cd2" * 20, end, "this key is not valid"])
    )
    assert last_words("cat text >&2; exit 1") == [begin, f"***{end}", "this key is not valid"]


def test_a_summary_in_the_same_file_is_left_out():
    assert last_words(f"echo mine >&2; {RUNVITALS} run -o inner -- sh -c 'exit 3'") == ["mine"]


def test_a_long_log_is_cut_to_its_end():
    lines = last_words("seq 200000 >&2; printf %5000s x | tr ' ' y >&2; exit 1")
    assert (len(lines), lines[-2], len(lines[-1]) < 1100) == (600, "200000", True)


@pytest.mark.parametrize(("code", "flags"), [(0, []), (1, ["--no-probe"])])
def test_none_are_kept_of_a_good_ending_or_without_the_probe(code, flags):
    assert last_words(f"echo words >&2; exit {code}", *flags) == []


@pytest.mark.parametrize(("code", "expected"), [(1, [["words"]]), (0, [])])
def test_watch_finds_the_file(start, code, expected):
    with open("log", "w") as log:
        job = start("sh", "-c", f"read line; echo words >&2; exit {code}", stderr=log)
    watch = start(RUNVITALS, "watch", job.pid, "-o", "out", "--interval", "0.05")
    wait_for(lambda: len(records(kind="sample")) > 2)
    os.write(job.stdin.fileno(), b"\n")
    watch.communicate(timeout=60)
    assert [record["lines"] for record in records(kind="last_words")] == expected


@pytest.mark.parametrize(("flags", "expected"), [([], True), (["-S"], False)])
def test_the_record_says_which_python_has_a_probe(start, flags, expected):
    python = [sys.executable, *flags, "-c", "print(flush=True); input()"]
    job = start(RUNVITALS, "run", "-o", "out", "--interval", "0.2", "--", *python)
    job.stdout.readline()
    seen = len(records(kind="sample"))
    wait_for(lambda: len(records(kind="sample")) > seen + 1)
    job.communicate("\n")
    assert records(kind="process")[-1].get("has_probe", False) == expected
