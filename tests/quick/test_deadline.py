"""Finding the deadline and saving before it, on a made-up clock and with a stand-in for squeue."""

import os
import threading
import time
from types import SimpleNamespace

import pytest

from runvitals.injob.deadline import DeadlineSave
from runvitals.recorder.deadline import DeadlineRecorder
from runvitals.sources.squeue import Answer, ask, parse

from support.squeue import Squeue
from support.streams import MadeUp

START = round(time.time())


class Clock:
    def __init__(self):
        self.seconds = 0

    def advance(self, seconds):
        """Any call to squeue is answered meanwhile."""
        for thread in threading.enumerate():
            if thread.name == "runvitals-squeue":
                thread.join()
        self.seconds += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    made_up = SimpleNamespace(
        time=lambda: START + clock.seconds, monotonic=lambda: clock.seconds, sleep=lambda _: None
    )
    for module in ("sources.squeue", "sources.deadline", "injob.deadline"):
        monkeypatch.setattr(f"runvitals.{module}.time", made_up)
    yield clock
    clock.advance(0)


@pytest.fixture
def squeue(monkeypatch, clean_surroundings):
    return Squeue(monkeypatch)


@pytest.fixture
def an_hour(monkeypatch, clean_surroundings):
    monkeypatch.setenv("SLURM_JOB_START_TIME", str(START))
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(START + 3600))


def follow(recorder, clock, seconds):
    written = []
    for _ in range(seconds // 10):
        written += recorder.take_records(clock.seconds)
        clock.advance(10)
    return written


def ends(records):
    return [(each.time - START, each.source, each.limit_seconds) for each in records]


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("7 0:59 1:00", Answer(0, 59, 60)),
        ("7 1:00:01 2:00:00", Answer(0, 3601, 7200)),
        ("CLUSTER: a\n8 0:01 1:00\n7 1-00:00:05 14-00:00:00\n", Answer(0, 86405, 14 * 86400)),
        ("7 UNLIMITED UNLIMITED", Answer(0)),
        ("7 INVALID 1:00", Answer(0, failure="it gives the time left as INVALID")),
        ("7 NOT_SET NOT_SET", Answer(0, failure="it gives the time left as NOT_SET")),
        ("8 0:59 1:00", Answer(0, failure="it does not list the job")),
    ],
)
def test_squeues_forms(output, answer):
    assert parse(output, "7", now=0) == answer


def test_many_commands_and_ranks_make_one_call(clock, squeue, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "PENDING")
    monkeypatch.setenv("SLURM_CLUSTERS", "all")
    squeue.says("50:00", "1:00:00")
    assert follow(DeadlineRecorder(os.environ | {"SLURM_PROCID": "1"}), clock, 20) == []
    assert squeue.calls == []
    for _ in range(20):
        assert ends(follow(DeadlineRecorder(os.environ), clock, 30)) == [(3020, "squeue", 3600)]
    assert squeue.calls == ["-h -j 16 -o %A %L %l"]


def test_a_requeued_job_asks_anew(clock, squeue):
    squeue.says("50:00", "1:00:00")
    for restarts in "01":
        follow(DeadlineRecorder(os.environ | {"SLURM_RESTART_COUNT": restarts}), clock, 30)
    assert len(squeue.calls) == 2


def test_the_variables_do_until_shortly_before_the_end(clock, squeue, an_hour):
    recorder = DeadlineRecorder(os.environ)
    assert ends(follow(recorder, clock, 3480)) == [(3600, "SLURM_JOB_END_TIME", 3600)]
    assert squeue.calls == []
    squeue.says("1:02:00", "2:00:00")
    assert ends(follow(recorder, clock, 3000)) == [(7200, "squeue", 7200)]
    assert len(squeue.calls) == 1


def test_an_extension_at_the_last_moment_is_found_afterwards(clock, squeue, an_hour):
    recorder = DeadlineRecorder(os.environ)
    squeue.says("2:00", "1:00:00")
    assert len(follow(recorder, clock, 3600)) == 1
    squeue.says("58:30", "2:00:00")
    assert ends(follow(recorder, clock, 600)) == [(7200, "squeue", 7200)]


def test_a_limit_that_is_lifted_leaves_no_deadline(clock, squeue, an_hour):
    squeue.says("UNLIMITED", "UNLIMITED")
    first, *later = follow(DeadlineRecorder(os.environ), clock, 20_000)
    writer = MadeUp().writer
    writer.write([first])
    assert writer.stream.rollup.deadline == first
    writer.write(later)
    writer.close()
    assert (writer.stream.rollup.deadline, len(squeue.calls)) == (None, 1)


@pytest.mark.parametrize(
    "end",
    ["", "soon", "-5", "9" * 30, START + 365 * 86400, START - 600],
    ids=["empty", "a word", "negative", "huge", "a year on", "before the start"],
)
def test_a_variable_that_is_no_deadline(clock, end):
    variables = {"SLURM_JOB_START_TIME": str(START), "SLURM_JOB_END_TIME": str(end)}
    assert follow(DeadlineRecorder(variables), clock, 20) == []


def test_a_failing_squeue_is_seldom_tried(clock, squeue):
    assert (follow(DeadlineRecorder(os.environ), clock, 3000), len(squeue.calls)) == ([], 2)


def saves(clock, seconds_of, until=3600, margin=None):
    """The times at which a lone process saves."""
    saver, found, step = DeadlineSave(margin, lambda: True), [], 0
    while clock.advance(seconds_of(step := step + 1)) or clock.seconds < until:
        if saver.is_due(bool):
            found.append(clock.seconds)
    return found


@pytest.mark.parametrize(
    ("seconds_of", "margin", "expected"),
    [
        pytest.param(lambda _: 10, None, [3410], id="a twentieth and a step"),
        pytest.param(lambda _: 10, 900, [2690], id="the user's margin"),
        pytest.param(lambda step: 1500 if step == 1 else 10, None, [3410], id="a slow start"),
        pytest.param(lambda _: 500, None, [3000], id="long steps"),
        pytest.param(lambda step: 900 if step == 5 else 10, None, [2520, 3410], id="a pause"),
    ],
)
def test_the_save_leaves_time_for_a_step_and_itself(clock, an_hour, seconds_of, margin, expected):
    assert saves(clock, seconds_of, margin=margin) == expected


def test_the_save_waits_for_an_extended_limit(clock, squeue, an_hour):
    squeue.says("1:03:50", "2:00:00")
    assert saves(clock, lambda _: 10, until=6000) == []
    assert len(squeue.calls) == 1


def test_a_job_hears_that_its_limit_cannot_be_known(clock, squeue, caplog):
    assert saves(clock, lambda _: 10, until=100) == []
    [warning] = caplog.messages
    assert "so no checkpoint can be saved" in warning


def test_outside_slurm_nothing_happens(clock, caplog):
    assert (saves(clock, lambda _: 100), caplog.messages) == ([], [])


def test_only_our_expired_answers_are_removed(squeue):
    squeue.says("0:59", "1:00")
    ours = f"runvitals-squeue-{os.geteuid()}-"
    ages = {f"{ours}old": 7200, f"{ours}new": 60, "another-programs": 7200}
    for name, age in ages.items():
        (squeue.folder / name).touch()
        os.utime(squeue.folder / name, (time.time() - age,) * 2)
    assert ask(os.environ, since=0).limit_seconds == 60
    assert [name for name in ages if not (squeue.folder / name).exists()] == [f"{ours}old"]
