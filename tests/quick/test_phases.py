"""The phase that a death, a spike or a wait is put in."""

import signal

import pytest

from runvitals.recording.events import Phase, Raised, Step

from support import MIB
from support.cases import Recording, process


def phases(job, *names, **fields):
    job.add(*(Phase(job.t, 10, name, **fields) for name in names))


@pytest.mark.parametrize("outer", ["", "epoch"])
@pytest.mark.parametrize("ending", [{"signal": signal.SIGKILL}, {"code": 1}])
def test_a_handled_error_is_not_where_a_later_death_is_put(outer, ending):
    job = Recording().sample(process(), count=3)
    phases(job, outer, "data")
    job.add(Raised(job.t, 10, "data"))
    phases(job, outer, "validate")
    assert job.sample(process()).end(**ending).report().phase == "validate"


def test_nor_one_after_further_phases_have_come_and_gone():
    job = Recording().sample(process(), count=3)
    phases(job, "data")
    job.add(Raised(job.t, 10, "data"))
    phases(job, "", "validate", "")
    assert job.sample(process()).end(1).report().phase is None


def test_a_fatal_error_is_put_in_the_innermost_phase_that_it_left():
    job = Recording().sample(process(), count=3)
    phases(job, "epoch", "data")
    job.add(Raised(job.t, 10, "data"))
    phases(job, "epoch", "")
    assert job.end(1).report().phase == "data"


def spike(job):
    job.sample(process(peak_rss_bytes=900 * MIB), job__memory__peak_bytes=900 * MIB)
    return job.stream.rollup.peak.phase


@pytest.mark.parametrize(("mark", "is_a_spike"), [(501, False), (600, True)])
def test_a_mark_that_barely_passes_a_sample_is_no_spike(mark, is_a_spike):
    job = Recording().sample(process(mib=500), count=3)
    job.sample(process(mib=100), job__memory__peak_bytes=mark * MIB)
    peak = job.stream.rollup.peak
    assert (peak.bytes, peak.basis == "high_water_mark") == (mark * MIB, is_a_spike)


@pytest.mark.parametrize("guilty", range(4))
def test_a_spike_is_put_in_the_phase_in_which_the_high_water_mark_rose(guilty):
    job, names = Recording(), ["train", "log", "checkpoint", "train"]
    phases(job, "train", peak_rss_bytes=100 * MIB)
    job.sample(process(), count=3)
    for number, name in enumerate(names[1:], 1):
        phases(job, name, peak_rss_bytes=(900 if number > guilty else 100) * MIB)
    assert spike(job) == names[guilty]


def test_so_it_is_when_the_marks_arrive_a_sample_early():
    job = Recording().sample(process(), count=3)
    phases(job, "checkpoint", peak_rss_bytes=100 * MIB)
    phases(job, "train", peak_rss_bytes=900 * MIB)
    assert spike(job.sample(process())) == "checkpoint"


@pytest.mark.parametrize(
    ("names", "expected"),
    [([], "train"), (["save", "train"], "save"), (["log", "train", "save", "train"], None)],
)
def test_without_those_marks_no_phase_is_guessed_among_several(names, expected):
    job = Recording()
    phases(job, "train")
    job.sample(process(), count=3)
    phases(job, *names)
    assert spike(job) == expected


@pytest.mark.parametrize(
    ("data_thread", "loop_thread", "is_starved"),
    [(0, 0, True), (7, 0, False), (7, None, False), (7, 7, True), (0, 7, False)],
)
def test_only_the_thread_that_makes_the_steps_can_wait_for_input(
    data_thread, loop_thread, is_starved
):
    job = Recording()
    for step in range(30):
        if loop_thread is not None:
            job.add(Step(job.t, 10, step, loop_thread))
        job.add(Phase(job.t, 10, "data", data_thread), Phase(job.t + 0.75, 10, "", data_thread))
        job.sample(process())
    assert job.end().findings() == [("problem", "input_starved", 10)] * is_starved


def test_the_jobs_phase_is_the_loops_rather_than_a_side_threads():
    job = Recording().add(Phase(0, 10, "train"), Phase(0, 10, "data", 7)).sample(process())
    assert job.stream.rollup.phase == "train"
    assert job.add(Phase(1, 10, "")).stream.rollup.phase == "data"
