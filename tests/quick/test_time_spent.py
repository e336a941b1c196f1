"""Each phase's time and peak, and the steps in a second."""

import pytest

from runvitals.recording.events import Phase, Step
from runvitals.recording.rollup import Loop

from support import MIB
from support.cases import Recording, process


def spent(report):
    return {each.name: pytest.approx(each.seconds, abs=0.06) for each in report.phases}


def peaks(report):
    return {p.name: p.peak_memory_bytes and p.peak_memory_bytes / MIB for p in report.phases}


def stay(job, name, seconds, mib=100, **figures):
    return job.add(Phase(job.t, 10, name)).sample(process(mib=mib, **figures), count=seconds)


def test_a_nested_phase_takes_its_time_and_its_peak_from_the_outer_one():
    job = Recording()
    for name, seconds, mib in [("epoch", 6, 100), ("save", 2, 900), ("epoch", 3, 200), ("", 4, 50)]:
        stay(job, name, seconds, mib)
    report = job.end().report()
    assert [each.name for each in report.phases] == ["epoch", "save"]
    assert (spent(report), peaks(report)) == ({"epoch": 9, "save": 2}, {"epoch": 200, "save": 900})


def test_a_phase_that_no_sample_saw_has_a_time_and_no_peak():
    job = stay(Recording(), "train", 3).add(Phase(3.2, 10, "log"), Phase(3.5, 10, "train"))
    report = job.sample(process()).report()
    assert spent(report) == {"train": 3.7, "log": 0.3}
    assert peaks(report) == {"train": 100, "log": None}


def test_a_spike_between_samples_is_the_peak_of_its_own_phase():
    job = Recording().add(Phase(0, 10, "train", 0, 100 * MIB)).sample(process(), count=3)
    job.add(Phase(3.2, 10, "save", 0, 100 * MIB), Phase(3.5, 10, "train", 0, 900 * MIB))
    job.sample(process(peak_rss_bytes=900 * MIB), job__memory__peak_bytes=900 * MIB)
    assert peaks(job.report()) == {"train": 100, "save": 900}


def test_an_open_phase_counts_up_to_the_end_of_a_record_that_is_cut_off():
    report = stay(stay(Recording(), "load", 2), "train", 7).report()
    assert (report.outcome.kind, spent(report)) == ("cut_off", {"train": 7, "load": 2})


def test_the_lowest_rank_stands_for_all_and_workers_and_side_threads_for_nothing():
    job = Recording()
    everyone = [process(), process(11, role="rank", rank=1), process(12, role="rank", rank=0)]
    everyone.append(process(13))
    job.sample(*everyone)
    job.add(Phase(1, 11, "train"), Phase(1, 13, "decode"), Phase(1, 12, "train"))
    job.add(Phase(1, 12, "prefetch", thread=7)).sample(*everyone, count=6)
    job.add(Phase(7, 12, "save"), Phase(7.1, 11, "train")).sample(*everyone, count=2)
    assert spent(job.report()) == {"train": 6, "save": 2}


def test_the_programs_of_a_script_add_up():
    job = Recording()
    for pid, name in [(11, "prepare"), (12, "train"), (13, "train")]:
        job.sample(process(), process(pid)).add(Phase(job.t, pid, name))
        job.sample(process(), process(pid), count=3).sample(process())
    assert spent(job.end().report()) == {"train": 8, "prepare": 4}


def test_nodes_do_not_add_up_and_the_ranks_of_one_node_add_up_their_memory():
    jobs = []
    for rank, node in enumerate("bba"):
        job = stay(Recording(node=node), "train", 5, 100 + rank, rank=rank, started_seconds=rank)
        jobs.append(stay(job, "train" if rank else "save", 3, 150, rank=rank, started_seconds=rank))
    report = jobs[2].report(*jobs[:2])
    assert spent(report) == {"train": 5, "save": 3}
    assert peaks(report)["save"] == 300


def test_of_very_many_names_the_longest_are_kept():
    job = stay(Recording(), "load", 5)
    for number in range(200):
        stay(job, f"epoch {number}", 1)
    report = stay(job, "test", 9).report()
    assert len(report.phases) == 64
    assert [(each.name, each.seconds) for each in report.phases[:2]] == [("test", 9), ("load", 5)]


def test_changes_that_the_recorder_left_out_are_estimated_from_the_rest():
    job = Recording()
    for second in range(10):
        starts = [second + n / 1000 for n in range(Phase.first_kept // 2)]
        marks = [m for t in starts for m in (Phase(t, 10, "data"), Phase(t + 0.00075, 10, "train"))]
        job.add(*marks, Phase(second + 0.9999, 10, "train")).sample(process())
    data, train = job.report().phases
    assert (data.seconds, train.seconds) == pytest.approx((7.5, 2.5), abs=0.05)
    assert data.is_estimate


def rate(steps, others=()):
    job = Recording()
    for index, step in enumerate(steps):
        job.add(Step(job.t, 10, step), *(Step(job.t, 11, x) for x in others[index : index + 1]))
        job.sample(process(), process(11))
    return job.end().report().steps_per_second


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (range(0, 100, 10), 10),
        (range(5000, 5100, 10), 10),
        ([0, *range(5000, 5100, 10)], 10),
        ([*range(0, 50, 10)] * 3, 10),
        ([0, 10, 20, 20, 20, 30], 6),
        ([30, 10, 25, 5, 40, 20, 10], None),
        ([7], None),
        ([], None),
    ],
)
def test_steps_a_second(steps, expected):
    assert rate(steps) == expected


def test_another_process_with_a_counter_of_its_own_is_not_mixed_in():
    assert rate(range(0, 100, 10), others=range(900, 910)) == 10


def test_nothing_is_summed_up_from_only_the_last_samples():
    job = stay(Recording(), "load", 50)
    job.stream.rollup.history.loop = Loop()  # as an older version's roll-up has it
    assert stay(job, "train", 5).report().phases == []
