"""The time that a run needs, and the warning that it will not get it."""

import itertools

import pytest

from runvitals.analysis.pace import find_overrun, seconds_left, seconds_to_finish
from runvitals.recording.events import Step
from runvitals.recording.fold import marks
from runvitals.recording.format import Deadline
from runvitals.recording.frames import Context
from runvitals.recording.rollup import Rollup

HOUR = 3600


def run(seconds_of, total, first=1, until=HOUR, rollup=None, t=60.0, pids=(10,)):
    """Yields the roll-up after each step."""
    rollup = rollup or Rollup()
    for step in itertools.count(first):
        if (t := t + seconds_of(step)) > until or step > (total or step):
            return
        for pid in pids:
            marks.add_event(rollup, Context(), Step(t, pid, step, total=total))
        yield rollup


def first_overrun(*arguments, **options):
    """With the time at which it is found."""
    for rollup in run(*arguments, **options):
        if found := find_overrun(rollup, HOUR):
            return rollup.history.last_step_t, found
    return None


@pytest.mark.parametrize("first", [1, 50_001], ids=["new", "resumed"])
def test_a_slow_run_is_told_early_where_it_will_be(first):
    t, found = first_overrun(lambda step: 120 if step == first + 1 else 2, first + 2999, first)
    assert t < HOUR / 7
    assert found.step - first == pytest.approx(1710, abs=5)
    assert found.late_seconds == pytest.approx(2578, abs=10)


def test_a_run_of_few_long_steps_is_told_too():
    t, found = first_overrun(lambda _: 200, 30)
    assert (t < HOUR / 2, found.step) == (True, 17)


def test_ranks_in_one_stream_count_once():
    assert first_overrun(lambda _: 2, 3000, pids=(10, 11)) == first_overrun(lambda _: 2, 3000)


def test_evaluations_that_keep_coming_count():
    assert first_overrun(lambda step: 100 if step % 50 == 0 else 1, 2000)


@pytest.mark.parametrize(
    ("seconds_of", "total", "first"),
    [
        pytest.param(lambda _: 2, 1765, 1, id="only just"),
        pytest.param(lambda step: 100 if step < 6 else 2, 1400, 1, id="compiling"),
        pytest.param(lambda step: 2 + 20 * 0.97**step, 1400, 1, id="warming up"),
        pytest.param(lambda step: 5 if step < 60 else 2, 1600, 1, id="cold cache"),
        pytest.param(lambda step: 900 if step == 150 else 2, 1300, 1, id="one long pause"),
        pytest.param(lambda step: 200 if step % 200 == 0 else 2, 1150, 1, id="evaluations"),
        pytest.param(lambda _: 2, 51_500, 50_000, id="resumed"),
    ],
)
def test_nothing_is_said_of_a_run_that_finishes(seconds_of, total, first):
    assert 60 + sum(map(seconds_of, range(first, total + 1))) < HOUR
    assert first_overrun(seconds_of, total, first) is None


def test_the_time_to_finish_has_the_pauses_but_not_the_warm_up():
    *_, rollup = run(lambda step: 300 if step == 2 else 51 if step % 50 == 0 else 1, 5000)
    assert seconds_to_finish(rollup) == pytest.approx((5000 - rollup.step) * 2, rel=0.03)


def test_a_second_training_is_judged_by_its_own_steps():
    *_, rollup = run(lambda _: 10, 100)
    assert seconds_to_finish(rollup) == 0
    *_, rollup = run(lambda _: 1, 1000, rollup=rollup, t=1100, until=1500)
    assert seconds_to_finish(rollup) == pytest.approx(600)


@pytest.mark.parametrize(("total", "until"), [(None, 200), (100, 61)])
def test_it_is_unknown_without_a_total_or_a_second_step(total, until):
    *_, rollup = run(lambda _: 1, total, until=until)
    assert (seconds_to_finish(rollup), find_overrun(rollup, 300)) == (None, None)


def test_slurms_own_answer_goes_before_another_nodes_variables():
    stale, asked = Deadline(9, 900, "SLURM_JOB_END_TIME"), Deadline(1, 500, "squeue")
    rollups = [Rollup(), Rollup(deadline=stale), Rollup(deadline=asked)]
    assert (seconds_left(rollups, 100), seconds_left(rollups, 600)) == (400, None)
