"""A bookmark spares a summary most of the fold, and never changes what it says."""

import functools
import os
import random
import shutil
from pathlib import Path

import pytest

import runvitals
from runvitals.core import json_limits
from runvitals.recording import load, stream_files, writer
from runvitals.recording.events import Phase, Step
from runvitals.recording.stream import Stream, open_cache
from runvitals.views.progress import read_each

from support import MIB, PROJECT, report
from support.streams import MadeUp, reading

USUAL_BYTES = writer._QUICKLY_READ_BYTES


@pytest.fixture(autouse=True)
def _left_often(monkeypatch):
    monkeypatch.setattr(writer, "_QUICKLY_READ_BYTES", 3000)


def busy(seconds):
    """With rates, phases, spikes and workers that come and go. It pauses after each sample."""
    job, draw, mark = MadeUp(part_bytes=30_000), random.Random(0), MIB
    for t in range(seconds):
        mark += draw.choice([0, 0, 50 * MIB])
        name = draw.choice(["load", "train", "save"])
        job.writer.write([Phase(t - 0.5, 10, name, peak_rss_bytes=mark), Step(t - 0.4, 10, t)])
        workers = [reading(100 + t // 3 + n, 10, rss_bytes=draw.randrange(MIB)) for n in range(3)]
        metrics = {"job.cpu.used_seconds": t * 2 + draw.random(), "job.memory.peak_bytes": mark}
        main = reading(rss_bytes=MIB, peak_rss_bytes=mark)
        yield job.samples(MIB, processes=[main, *workers], metrics=metrics)


def finished(seconds=50):
    *_, job = busy(seconds)
    return job.end()


def rolled_up(stream):
    return open_cache(stream.cache())


def state(folder="out"):
    [[stream]] = runvitals.load(folder).attempts
    return rolled_up(stream), [each.what for each in stream.damage]


def without_it():
    shutil.copytree("out", "plain", ignore=shutil.ignore_patterns("*.bookmark.gz"))
    try:
        return state("plain")
    finally:
        shutil.rmtree("plain")


def the_bookmark():
    [file] = Path("out").glob("*.bookmark.gz")
    return file


@pytest.fixture
def folded(monkeypatch):
    """The times of the samples that are folded."""
    times, add = [], Stream.add

    def counted(stream, frame):
        times.extend([frame.t] * (frame.time is not None))
        add(stream, frame)

    monkeypatch.setattr(Stream, "add", counted)
    return times


def test_wherever_a_record_stops_a_short_tail_gives_the_recorders_own_roll_up(folded):
    tails = []
    for job in busy(150):
        folded.clear()
        found = state()
        tail = len(folded)
        assert found == without_it() == (rolled_up(job.writer.stream), [])
        tails.append((tail, len(folded) - tail))
    job.end()
    short, long = map(max, zip(*tails, strict=True))
    assert short < long / 2
    assert len(list(Path("out").glob("*.jsonl*"))) > 2


def test_nothing_is_folded_of_a_job_that_has_ended(folded):
    finished()
    folded.clear()
    assert (report()["outcome"]["kind"], state()[1], folded) == ("ok", [], [])


def test_a_table_decodes_no_series_of_a_process_and_costs_a_later_summary_none(folded):
    job = finished()
    folded.clear()
    recording = runvitals.load("out")
    assert (len(recording.to_pandas()), folded) == (50, [])
    [[[brief]]], [[whole]] = recording._outlined_runs, recording.attempts
    assert not any(life.traces for life in brief.rollup.lives.values())
    assert any(life.traces for life in whole.rollup.lives.values())
    assert rolled_up(whole) == rolled_up(job.writer.stream)


def test_a_short_record_has_none(monkeypatch):
    monkeypatch.setattr(writer, "_QUICKLY_READ_BYTES", USUAL_BYTES)
    MadeUp().samples(100, 200).end()
    assert len(list(Path("out").iterdir())) == 1


def test_one_that_is_torn_or_damaged_is_passed_over():
    finished()
    expected, whole = without_it(), the_bookmark().read_bytes()
    for at in [*range(0, len(whole), 97), *range(len(whole) - 9, len(whole))]:
        for data in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            the_bookmark().write_bytes(data)
            assert state() == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data[:-200],
        lambda data: data.replace(b'"exit_code":0', b'"exit_code":1'),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"rubbish\n",
    ],
    ids=["cut", "edited", "saved again", "added to"],
)
def test_a_part_that_has_changed_since_is_read_as_it_is(change):
    finished()
    last = max(Path("out").glob("*.jsonl"))
    last.write_bytes(change(last.read_bytes()))
    assert state() == without_it()


def test_an_edit_that_keeps_the_length_is_seen_however_far_back():
    job = MadeUp()
    job.writer.write([Phase(0, 10, "hunter2")])
    job.samples(*range(1, 200)).end()
    [file] = Path("out").glob("*.jsonl")
    assert the_bookmark() and "hunter2" in str(report())
    file.write_bytes(file.read_bytes().replace(b"hunter2", b"xxxxxxx"))
    assert "hunter2" not in str(report())


def test_that_of_another_recording_is_passed_over():
    MadeUp("other").samples(999, *range(1, 200)).end()
    MadeUp().samples(111, *range(1, 200)).end()
    shutil.copy(*Path("other").glob("*.bookmark.gz"), the_bookmark())
    assert report()["peak_memory_bytes"] == 199


def test_one_that_cannot_be_written_costs_the_record_nothing(caplog):
    jobs = busy(50)
    next(job for job in jobs if list(Path("out").glob("*.bookmark.gz")))
    (file := the_bookmark()).unlink()
    file.mkdir()
    *_, job = jobs
    job.end()
    assert state() == (rolled_up(job.writer.stream), [])
    assert not caplog.messages


def test_streams_without_one_fold_to_the_same_in_other_processes(monkeypatch, folded):
    monkeypatch.setattr(writer, "_QUICKLY_READ_BYTES", USUAL_BYTES)
    for node in "abc":
        MadeUp(node=node).samples(100, ord(node)).writer.close()
    expected = [rolled_up(each) for each in runvitals.load("out").attempts[0]]
    monkeypatch.setattr(stream_files, "_QUICKLY_FOLDED_BYTES", 0)
    folded.clear()
    recording = load.load("out")
    recording.read_ahead(functools.partial(read_each, "reading", few=1))
    assert ([rolled_up(each) for each in recording.attempts[0]], folded) == (expected, [])


@pytest.fixture
def kept(monkeypatch):
    """Gives the bookmarks in the user's cache."""
    monkeypatch.setattr(stream_files, "_QUICKLY_FOLDED_BYTES", 0)
    monkeypatch.setattr(writer, "_QUICKLY_READ_BYTES", USUAL_BYTES)
    return lambda: list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.gz"))


@pytest.mark.parametrize("name", ["released/oom", "released/ranks", "format-1/recording"])
def test_only_the_first_reading_of_an_old_recording_folds_it(kept, folded, name):
    shutil.copytree(PROJECT / "tests" / "fixtures" / name, "out")
    files, first = sorted(Path("out").iterdir()), runvitals.load("out").summary
    assert folded and kept()
    folded.clear()
    assert (runvitals.load("out").summary, folded) == (first, [])
    assert sorted(Path("out").iterdir()) == files


def test_a_kept_one_is_gone_on_from(kept):
    for job in busy(60):
        assert state() == (rolled_up(job.writer.stream), [])
    job.end()
    assert kept()


def test_tables_keep_a_whole_one(kept):
    for job in busy(20):
        assert len(runvitals.load("out").to_pandas()) == job.t
    assert kept()
    assert state() == (rolled_up(job.writer.stream), [])
    job.end()


def test_a_kept_one_hides_no_damage_in_any_part(kept):
    shutil.copytree(PROJECT / "tests" / "fixtures" / "format-1" / "recording", "out")
    assert not state()[1]
    for file in sorted(Path("out").glob("*.jsonl*")):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) * 3 // 4] + b"?" + whole[len(whole) * 3 // 4 :] + b"?")
        assert state()[1] == state()[1] != []
        file.write_bytes(whole)


def test_old_ones_leave_the_users_cache_and_it_need_not_be_writable(kept, monkeypatch):
    for folder in "abc":
        MadeUp(folder).samples(1, 2).end()
    expected = state("a")
    [old] = kept()
    os.utime(old, (0, 0))
    state("b")
    assert (len(kept()), old.exists()) == (1, False)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert state("c")[0].peak == expected[0].peak


def crowded():
    """Its roll-up is far longer than any other line."""
    job = MadeUp(part_bytes=20_000)
    for t in range(60):
        job.samples(MIB, processes=[reading(11 + n, 10, rss_bytes=MIB * t) for n in range(30)])
    return job.end()


def test_a_roll_up_may_have_more_values_than_another_line(monkeypatch, folded):
    job = crowded()
    for name, value in [("_MOST_CONTAINERS", 1000), ("_ROLLUP_BYTES", 12_000)]:
        monkeypatch.setattr(json_limits, name, value)
    assert json_limits.has_too_many_values(bytes(job.writer.stream.cache().state))
    assert json_limits.has_too_many_values(b"{}," * 10_000, is_a_rollup=True)
    folded.clear()
    assert (state(), folded) == ((rolled_up(job.writer.stream), []), [])
    assert without_it() == state()


def test_one_that_is_too_long_for_a_line_is_left_out_of_its_part(monkeypatch):
    monkeypatch.setattr(writer, "LINE_BYTES", 15_000)
    job = crowded()
    assert b'"kind":"cache"' not in max(Path("out").glob("*.jsonl")).read_bytes()
    assert without_it() == (rolled_up(job.writer.stream), [])
