"""Steps that become slower, and the many healthy ways in which their pace varies."""

import random
from itertools import pairwise

import pytest

from runvitals.recording.events import Phase, Step, Waited
from runvitals.sources.devices import Card

from support import GIB, MIB
from support.cases import Recording, process


def trained(seconds_of, steps, *, first=0, label=None, at=None, interval=1.0, ends=True, **header):
    """As the recorder would have it, with only the latest step before each sample.

    `label(step)` is the number that is marked, and `at(job)` gives a sample's arguments.
    """
    job, t, latest = Recording(interval, **header), 0.0, None

    def sample():
        figures = at(job) if at else {}
        job.add(*filter(None, [latest])).sample(figures.pop("main", process()), **figures)

    for step in range(first, first + steps):
        t += seconds_of(step)
        while job.t + interval < t:
            sample()
            latest = None
        latest = Step(t, 10, label(step) if label else step)
    sample()
    return job.end() if ends else job


def slower_from(step, before=0.1, after=0.3):
    return lambda n: before if n < step else after


def slowdown(job, *others):
    [finding] = [each for each in job.report(*others).findings if each.kind == "slowdown"]
    return finding


def kinds(job, *others):
    return [each[:2] for each in job.findings(*others)]


@pytest.mark.parametrize("first", [0, 5000])
def test_a_sudden_slowdown_has_its_step_and_its_paces(first):
    finding = slowdown(trained(slower_from(first + 1234), 2000, first=first))
    seen = finding.evidence
    assert (finding.severity, seen["gradual"], seen["changes"]) == ("problem", False, [])
    assert seen["step"] == pytest.approx(first + 1234, abs=2)
    assert (seen["step_seconds_before"], seen["step_seconds_after"]) == (0.1, 0.3)
    assert seen["lost_seconds"] == pytest.approx(766 * 0.2, rel=0.03)
    assert finding.summary == f"Steps took 3.0 times as long from about step {seen['step']}"
    assert finding.details[1] == "None of these rose by enough to explain it: memory."


def test_checkpoints_do_not_hide_a_brief_one_which_is_a_note():
    finding = slowdown(trained(lambda n: (0.041 if n < 150 else 0.12) + 2 * (n % 50 == 49), 300))
    assert finding.severity == "note"
    assert finding.evidence["step"] == pytest.approx(150, abs=8)  # the steps of one sample
    assert "A step took 41 ms before, and 120 ms after." in finding.details[0]


def test_a_gradual_one_begins_at_its_foot():
    finding = slowdown(trained(lambda n: 0.1 + max(0, n - 1000) / 10_000, 3000))
    assert (finding.severity, finding.evidence["gradual"]) == ("problem", True)
    assert finding.evidence["step"] == pytest.approx(1000, abs=120)
    assert finding.evidence["step_seconds_after"] == pytest.approx(0.3, rel=0.05)


def test_one_that_was_there_from_the_start_begins_at_the_first_steps():
    assert slowdown(trained(lambda n: 0.05 + n / 10_000, 3000)).evidence["step"] < 30


@pytest.mark.parametrize("seed", range(5))
def test_it_shows_through_a_warm_up_noise_and_evaluations(seed):
    noise = random.Random(seed).lognormvariate

    def seconds(n):
        return (0.2 if n < 2000 else 0.3) * noise(0, 0.3) + 3 * (n < 10) + 30 * (n % 500 == 0)

    seen = slowdown(trained(seconds, 5000, interval=2)).evidence
    assert seen["step"] == pytest.approx(2000, abs=100)
    assert seen["step_seconds_after"] / seen["step_seconds_before"] == pytest.approx(1.5, rel=0.1)


HEALTHY = {
    "a warm-up": lambda n: 1 if n < 100 else 0.1,
    "evaluations": lambda n: 0.1 + 40 * (n % 500 == 499),
    "evaluations that begin late": lambda n: 0.1 + 20 * (n > 1500 and n % 100 == 0),
    "one pause": lambda n: 0.1 + 500 * (n == 2000),
    "a final evaluation": lambda n: 0.1 + 500 * (n == 2999),
    "epochs sorted by length": lambda n: 0.05 + n % 1000 / 3000,
    "long and short batches by turns": lambda n: 0.4 if n // 500 % 2 else 0.1,
    "a slow stretch that passes": lambda n: 0.4 if 1000 < n < 1500 else 0.1,
    "a little slower": slower_from(1500, 0.3, 0.35),
    "a prefetched start": lambda n: 0.001 if n < 64 else 0.2,
    "faster": slower_from(1500, 0.3, 0.1),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_pace_is_no_finding(name):
    assert trained(HEALTHY[name], 3000).findings() == []


@pytest.mark.parametrize("seed", range(10))
def test_nor_are_steps_of_very_unequal_length(seed):
    noise = random.Random(seed).lognormvariate
    assert trained(lambda _: 3 * noise(0, 1), 100, interval=2).findings() == []


def test_nor_is_a_slower_trial_with_a_counter_of_its_own():
    assert trained(slower_from(1000), 2000, label=lambda n: n % 1000).findings() == []


def test_but_a_counter_may_restart_at_each_epoch():
    seen = slowdown(trained(slower_from(1500), 3000, label=lambda n: n % 1000)).evidence
    assert seen["step"] == pytest.approx(500, abs=3)


def test_nor_is_a_second_stage_with_a_phase_of_its_own():
    def at(job):
        job.add(Phase(job.t, 10, "frozen" if job.t < 100 else "unfrozen"))
        return {}

    assert trained(slower_from(1000), 2000, at=at).findings() == []


def crowded(job, since):
    return {
        "job__cpu__ran_seconds": job.t - since * 2 / 3,
        "job__cpu__waited_seconds": since * 2 / 3,
        "job__cpu__busy_seconds": job.t + since * 2,
    }


def throttled(job, since):
    periods = {"cgroup__cpu__periods": job.t * 10, "cgroup__cpu__throttled_periods": since * 9}
    return periods | {"cgroup__cpu__limit_cores": 1}


def swapped(_, since):
    main = process(swap_bytes=200 * MIB * bool(since), major_faults=int(since * 100))
    return {"main": main, "host__paging__swapped_in_bytes": since * 50 * MIB}


def starved(job, since):
    job.add(Waited(job.t, 10, since * 2 / 3, job.t))
    return {}


def starved_even_more(job, since):
    """From 90% of the time to 97%, which makes a step three times as long."""
    job.add(Waited(job.t, 10, job.t * 0.9 + since * 0.2 / 3, job.t))
    return {}


def asleep_on_a_crowded_machine(job, since):
    return {"job__cpu__ran_seconds": job.t / 100, "job__cpu__waited_seconds": since / 20}


def hot(_, since):
    metrics = {"throttled.thermal": int(since > 0)}
    return {"devices": [Card(id="GPU-a", kind="cuda", name="A", used_by_job=True, metrics=metrics)]}


def beside(cause, steps=2000, **header):
    def at(job):
        return cause(job, max(0, job.t - steps / 20))

    return trained(slower_from(steps / 2), steps, at=at, **header)


@pytest.mark.parametrize(
    ("cause", "change", "problem"),
    [
        (throttled, "cpu_throttled", "cpu_throttled"),
        (swapped, "swap", "swapping"),
        (starved, "input_wait", "input_starved"),
        (starved_even_more, "input_wait", "input_starved"),
        (hot, "gpu_throttled", "gpu_throttled"),
        (crowded, "neighbours", "slowdown"),
        (lambda _, s: {"cgroup__pressure__io_seconds": s / 2}, "disk_wait", "slowdown"),
        (lambda _, s: {"cgroup__pressure__memory_seconds": s / 2}, "memory_wait", "slowdown"),
        (lambda _, s: {"main": process(mib=7500 if s > 9 else 99)}, "near_limit", "slowdown"),
    ],
)
def test_what_changed_then_is_named_and_there_is_one_problem(cause, change, problem):
    job = beside(cause)
    assert slowdown(job).evidence["changes"] == [change]
    assert [kind for severity, kind in kinds(job) if severity == "problem"] == [problem]


@pytest.mark.parametrize(
    "cause",
    [
        lambda job, _: throttled(job, job.t),
        lambda job, since: crowded(job, since / 5),
        lambda _, since: {"host__paging__swapped_in_bytes": since * GIB},
        asleep_on_a_crowded_machine,
    ],
    ids=["all along", "too little", "another's swap", "hardly any use for a core"],
)
def test_what_cannot_explain_it_is_not_named_and_leaves_it_a_problem(cause):
    finding = slowdown(beside(cause))
    assert (finding.severity, finding.evidence["changes"]) == ("problem", [])


def test_a_rank_other_than_the_first_may_be_the_one_that_waits_for_input():
    def another_starves(job, since):
        waited = 0.7 if since else 0.01
        job.add(Phase(job.t, 11, "data"), Phase(job.t + waited, 11, ""))
        job.add(*[Step(job.t, 11, 0)] * (job.t > 5))
        return {}

    assert slowdown(beside(another_starves)).evidence["changes"] == ["input_wait"]


def test_a_short_run_on_a_machine_that_gets_busy_is_no_finding():
    assert kinds(beside(crowded, 400)) == []
    assert kinds(beside(lambda *_: {}, 400)) == [("note", "slowdown")]


def test_too_many_threads_from_some_step_on_are_the_one_problem():
    def at(job):
        since = max(0, job.t - 100)
        figures = {"job__cpu__ran_seconds": job.t, "job__cpu__waited_seconds": since * 9}
        main = process(cpu_seconds=job.t, cpu_wait_seconds=since * 9)
        return figures | {"main": main, "job__cpu__limit_cores": 1, "job__cpu__busy_seconds": job.t}

    job = trained(slower_from(1000), 2000, at=at)
    assert slowdown(job).evidence["changes"] == ["core_wait"]
    assert kinds(job) == [("problem", "oversubscribed"), ("note", "slowdown")]


def test_a_job_that_slows_down_and_then_hangs_has_the_hang_as_its_problem():
    job = trained(slower_from(1000), 2000, ends=False)
    assert kinds(job.sample(process(), count=300)) == [
        ("problem", "stalled"),
        ("note", "slowdown"),
    ]


def test_nodes_share_one_slowdown_whose_cause_is_on_one_of_them():
    jobs = beside(lambda *_: {}, node="a"), beside(hot, node="b")
    assert kinds(*jobs) == [("problem", "gpu_throttled"), ("note", "slowdown")]
    finding = slowdown(*jobs)
    assert finding.evidence["nodes"] == ["b"]
    assert finding.details[1].startswith("On b: Heat or its power supply slowed a GPU")


def test_the_milestones_of_a_long_run_stay_few_and_evenly_spread():
    job = trained(lambda _: 1, 5000)
    times = [each.step.t for each in job.stream.rollup.history.loop.milestones]
    assert 64 <= len(times) <= 128
    assert max(b - a for a, b in pairwise(times)) < 5000 / 40
