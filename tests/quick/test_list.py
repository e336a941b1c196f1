"""`runvitals list`, its cache, and finding a run by a word."""

import errno
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from rich.cells import cell_len

import runvitals
from runvitals.recorder.listed import leaving_a_row
from runvitals.recording.folders import default_folder, job_folder, link_chosen_folder
from runvitals.recording.search import run_folders
from runvitals.views.listing import cache
from runvitals.views.listing.gather import list_runs
from runvitals.views.listing.table import run_table

from support import MIB, PROJECT, assert_one_clear_line, cli, cli_json, report
from support.streams import START, MadeUp


@pytest.fixture
def attributes():
    try:
        os.setxattr(".", "user.test", b"")
    except (OSError, AttributeError):
        pytest.skip("this filesystem has no extended attributes")


@pytest.fixture
def no_attributes(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr("os.setxattr", refuse, raising=False)


def begin(name=None, at=0, folder=None, start=START, **header):
    chosen = folder or default_folder(["train.py"], {}, name)
    header = {"name": name, "is_named": folder is not None, **header}
    job = MadeUp(chosen, time=start + at, **header)
    return job.samples(MIB, 2 * MIB, metrics={"job.memory.limit_bytes": 1000 * MIB})


def in_slurm(job, name=None, at=0):
    return begin(name, at, job_folder(job), job=job, run=f"{job}/0", pid=100 + at, is_named=False)


def listed(*arguments, key="name"):
    return [run.get(key) for run in cli_json("list", *arguments)["runs"]]


def outcomes():
    return [outcome["kind"] for outcome in listed(key="outcome")]


def forbid_reading(monkeypatch):
    monkeypatch.delattr("runvitals.views.listing.rows.find_parts")


def test_runs_are_listed_newest_first_as_their_reports_have_them():
    begin("zebra", labels={"lr": "3e-4"}).end()
    begin(at=50).end("signalled", signal=11, cause="SIGSEGV")
    begin("live", start=time.time() + 3600)
    live, crashed, first = cli_json("list")["runs"]
    assert first == {
        "name": "zebra",
        "folder": str(*Path().glob(".runvitals/*-zebra")),
        "start_time": START,
        "duration_seconds": 1.5,
        "outcome": {"kind": "ok", "exit_code": 0},
        "peak_memory_bytes": 2 * MIB,
        "labels": {"lr": "3e-4"},
        "problems": [],
    }
    assert live["outcome"] == {"kind": "running"}
    assert crashed["problems"] == [report("train.py")["findings"][0]["summary"]]
    _, *lines = cli("list").stdout.splitlines()
    assert [line.split()[-7:-1:5] for line in lines[2:]] == [["ok", Path(first["folder"]).name]]
    assert crashed["problems"][0] in lines[1]
    assert lines[2].endswith("lr=3e-4")


def test_with_no_runs_it_says_how_to_make_one():
    assert "`runvitals run -- COMMAND` records one" in cli("list").stdout
    assert cli_json("list") == {"format": 1, "runs": []}
    assert_one_clear_line(cli("list", "nowhere"), "nowhere", "No such file")


def test_damaged_and_foreign_folders_do_not_stop_it():
    begin("good").end()
    files = {"a/n.0000.jsonl": "\1\2\n\3\n", "b/data.jsonl": '{"x": 1}\n', "c/notes.txt": ""}
    files["d/n.0000.jsonl"] = '{"kind":"header","format":9,"interval_seconds":1}\n'
    for name, text in files.items():
        Path(".runvitals", name).parent.mkdir()
        Path(".runvitals", name).write_text(text)
    os.symlink("..", ".runvitals/loop")
    os.symlink("gone", ".runvitals/dangling")
    listing = cli_json("list")
    assert [run["name"] for run in listing["runs"]] == ["good"]
    assert sorted(listing["unreadable"]) == [".runvitals/a", ".runvitals/d"]
    assert "skipped .runvitals/a: none of it can be read" in cli("list").stderr
    assert report("good")["name"] == "good"


def test_released_recordings_are_listed_and_left_as_they_are():
    released = shutil.copytree(PROJECT / "tests/fixtures/released", Path("released"))
    before = sorted(released.rglob("*"))
    runs = cli_json("list", released)["runs"]
    assert {Path(run["folder"]) for run in runs} == {p.parent for p in before if ".jsonl" in p.name}
    assert all(run["outcome"] == report(run["folder"])["outcome"] for run in runs)
    assert sorted(released.rglob("*")) == before


def test_a_jobs_runs_have_a_row_each_and_an_array_has_one():
    for at, name in enumerate(["prepare", "fit"]):
        in_slurm("7", name, at=10 * at).end()
    for task in range(20):
        in_slurm(f"20_{task}", at=100).end(exit_code=int(task == 3))
    os.symlink("slurm-20_0", ".runvitals/slurm-21")
    assert listed(key="job").count("20_0") == 1
    _, array, fit, prepare = cli("list").stdout.splitlines()
    assert "exit 1" in array
    assert array.split("MiB")[1].split(None, 1) == ["20", "20 tasks: 19 ok, 1 exit 1"]
    assert (fit.split()[-1], prepare.split()[-1]) == ("7:2", "7:1")
    assert (report("prepare")["run"], report("fit")["run"]) == (1, 2)


@pytest.mark.parametrize("columns", [20, 60, 80, 200])
def test_it_fits_the_terminal_and_text_stays_text(columns):
    for at in range(12):
        begin("名" * 60, at, labels={"note": "\x1b[2J\n" + "long " * 99}).end()
    runs = list_runs(".runvitals").runs
    lines = run_table(runs, ".runvitals", os.terminal_size((columns, 24)))
    assert len(lines) < 24
    assert "older" in lines[-1]
    assert all(line.isprintable() for line in lines)
    assert max(map(cell_len, lines[:-1])) <= max(columns, 4 + len(Path(runs[0].folder).name))
    assert any(line.split()[-1] == Path(runs[0].folder).name for line in lines)


@pytest.mark.parametrize("stem", ["sweep-" * 15, "名" * 60])
def test_long_names_keep_their_ends_and_do_not_push_other_notes_away(stem):
    for seed in (1, 2):
        begin(f"{stem}seed{seed}", seed).end()
    begin("short", labels={"lr": "1"}).end()
    runs = list_runs(".runvitals").runs
    text = "\n".join(run_table(runs, ".runvitals", os.terminal_size((80, 24))))
    assert re.findall(r"…\S*(seed\d) +ok", text) == ["seed2", "seed1"]
    assert run_table(runs, ".runvitals", None)[-1].endswith("-short  lr=1")


def test_for_a_screen_only_the_runs_that_it_can_show_are_read():
    for at in range(10):
        begin(f"run{at}", 10 * at).end()
    for task, at in enumerate([-50, 75]):
        in_slurm(f"20_{task}", "task", at).end()
    screen = os.terminal_size((200, 7))
    newest = list_runs(".runvitals", screen.lines).runs
    assert sum(cache.cached_runs(folder) is None for folder in run_folders(".")) == 4
    shown = run_table(newest, ".runvitals", screen)
    assert shown == run_table(list_runs(".runvitals").runs, ".runvitals", screen)
    assert ("2 tasks" in shown[3], "older" in shown[4]) == (True, True)


def test_the_recorder_leaves_the_row_that_a_reading_would_give(attributes, monkeypatch):
    monkeypatch.setattr("runvitals.recorder.background._BRIEF_SECONDS", 60)
    for job in (begin("a"), begin("b", folder="out")):
        before = sorted(Path().rglob("*"))
        with leaving_a_row(job.writer):
            job.end("signalled", signal=9, cause="SIGKILL")
        assert sorted(Path().rglob("*")) == before
    with monkeypatch.context() as patch:
        forbid_reading(patch)
        left = cli_json("list", ".")
    monkeypatch.setattr(cache, "code_digest", lambda: 0)
    assert (cli_json("list", "."), len(left["runs"])) == (left, 2)


def test_the_jobs_own_files_get_no_row(attributes):
    begin(folder="out").end()
    Path("out/0.jsonl").write_text('{"loss": 1}\n')
    assert listed("out") == ["train.py"]
    assert not any("runvitals" in name for name in os.listxattr("out/0.jsonl"))


def test_a_recorder_never_writes_to_the_users_cache(no_attributes, monkeypatch):
    monkeypatch.setattr("runvitals.recorder.background._BRIEF_SECONDS", 60)
    with leaving_a_row((job := begin()).writer):
        job.end()
    assert not os.path.exists(os.environ["XDG_CACHE_HOME"])


def test_a_recorder_leaves_no_row_for_a_folder_that_it_shares(monkeypatch):
    monkeypatch.setattr("runvitals.recorder.background._BRIEF_SECONDS", 60)
    in_slurm("7", "first").end()
    with leaving_a_row((job := in_slurm("7", "second", at=10)).writer):
        job.end()
    assert listed() == ["second", "first"]


def test_a_row_is_read_again_when_its_folder_changes():
    job = begin()
    assert outcomes() == ["cut_off"]
    job.end(exit_code=1)
    assert outcomes() == ["failed"]
    begin(at=50, folder=job.writer.folder).end()
    assert (outcomes(), listed(key="attempts")) == (["ok"], [2])


def test_a_run_that_falls_silent_is_not_kept_as_running(monkeypatch):
    begin()
    for seconds, outcome in [(3, "running"), (100, "cut_off")]:
        monkeypatch.setattr("time.time", lambda seconds=seconds: START + seconds)
        assert outcomes() == [outcome]
        assert [*map(cache.cached_runs, run_folders("."))] == [None]


def test_a_change_of_the_rules_makes_rows_stale(monkeypatch):
    begin().end()
    Path("code/analysis").mkdir(parents=True)
    monkeypatch.setattr(cache, "_PACKAGE", Path("code"))
    monkeypatch.setattr(cache, "code_digest", cache.code_digest.__wrapped__)
    assert listed() == ["train.py"]
    monkeypatch.setattr("runvitals.analysis.report.run_name", lambda *_: "new")
    assert listed() == ["train.py"]
    Path("code/analysis/rule.py").write_text("better = True")
    assert listed() == ["new"]


def test_the_cache_is_only_a_cache(no_attributes, monkeypatch):
    begin("good").end()
    whole = cli_json("list")
    [path] = Path(os.environ["XDG_CACHE_HOME"], "runvitals").iterdir()
    kept = path.read_bytes()
    for damaged in (b"", kept[:40], kept.replace(b"good", b"evil"), b"\xff[]", b"[" * 10**5):
        path.write_bytes(damaged)
        assert cli_json("list") == whole
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.devnull)
        assert cli_json("list") == whole
    forbid_reading(monkeypatch)
    assert cli_json("list") == whole


def test_a_run_is_found_by_any_word_from_a_subfolder(monkeypatch):
    in_slurm("7", "in-slurm").end()
    in_slurm("20_1", "task").end()
    folder = begin("lr:3").end().writer.folder
    os.utime(next(Path(folder).iterdir()), (2**32, 2**32))
    os.makedirs("src/deep")
    monkeypatch.chdir("src/deep")
    words = ["lr:3", folder, os.path.basename(folder), ".runvitals", "7", "7:1", "20_1"]
    assert [report(word)["name"] for word in words] == [*["lr:3"] * 4, *["in-slurm"] * 2, "task"]
    assert cli_json("report")["name"] == "lr:3"
    assert report("20")["outcomes"] == {"ok": 1}
    assert report("--ignore", "killed", "task")["name"] == "task"
    assert runvitals.load("lr:3").folder == f"../../{folder}"
    assert "in-slurm" in cli("top", "in-slurm").stdout
    assert len(listed()) == 3
    os.mkdir(".runvitals")
    assert (listed(), report("task")["name"]) == ([], "task")


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_search_ends_at_a_repository_and_below_a_shared_folder(is_shared, monkeypatch):
    begin().end()
    os.makedirs("inner/work" if is_shared else "inner/.git")
    os.chmod(".", 0o1700 if is_shared else 0o700)
    monkeypatch.chdir("inner")
    assert_one_clear_line(cli("report"), "no recording under .runvitals")


def test_a_name_is_its_newest_run_unless_a_recording_has_that_path(caplog):
    begin(at=50).end(exit_code=2)
    begin().end(exit_code=1)
    Path("train.py").write_text("print()\n")
    [[stream]] = runvitals.load("train.py").attempts
    assert stream.rollup.end.exit_code == 2
    assert "several runs are named train.py; this is the newest" in caplog.text
    begin("out").end()
    os.mkdir("out")
    assert report("out")["name"] == "out"
    begin("other", folder="out").end()
    assert report("out")["name"] == "other"


def test_an_unknown_name_gets_near_ones():
    begin("baseline").end()
    for verb in ("report", "top", "stacks"):
        assert_one_clear_line(cli(verb, "basline"), "did you mean baseline?", "`runvitals list`")


def test_a_chosen_folder_is_found_through_its_link():
    begin(folder="runs/plain", at=-9).end()
    for at, name in enumerate("ab"):
        begin(name, 10 * at, folder="runs/out", job="9", run=f"9/{at}").end()
        link_chosen_folder("runs/out")
    assert listed(key="folder") == ["runs/out"]
    assert listed(".", key="folder") == listed("runs", key="folder") == ["runs/out", "runs/plain"]
    assert report("b") == report("9") == cli_json("report")
    assert_one_clear_line(cli("report", "a"), "runs/out --attempt 1")
    shutil.rmtree("runs/out")
    assert listed() == []


def test_commands_in_one_chosen_folder_are_retries_as_before_unless_their_names_differ():
    for folder, names in {"old": [None, None], "new": "ab"}.items():
        for at, name in enumerate(names):
            command = ["bash", "-c", f"python step{at}.py"]
            begin(name, 10 * at, folder, job="7", run="7/0", command=command).end()
    assert [[*map(len, runvitals.load(each).runs)] for each in ("old", "new")] == [[1, 1], [2]]
