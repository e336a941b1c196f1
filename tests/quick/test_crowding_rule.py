"""`oversubscribed`, and the cores to request, on made-up recordings."""

import pytest

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.scheduler import read_busy_seconds, read_thread_times

from support.cases import Recording, process
from support.machine import Machine


def job_with(team, cores=2, others=0.0, seconds=60, mode="run", late=0, **rates):
    """Each of the team has its cores used, its threads waiting, and its other figures a second."""
    job = Recording()
    job.stream.header.mode, job.t = mode, late
    used, waiting = (sum(each[n] for each in team) for n in (0, 1))
    rates |= {"job__cpu__used_seconds": used, "job__cpu__ran_seconds": used}
    rates |= {"job__cpu__waited_seconds": waiting, "job__cpu__busy_seconds": used + others}
    for t in range(late + 1, seconds + 1):
        processes = []
        for pid, (ran, waited, *more) in enumerate(team, 10):
            fields = {"cpu_seconds": ran, "cpu_wait_seconds": waited, **dict(*more)}
            fields = {k: v * t if k.endswith("_seconds") else v for k, v in fields.items()}
            fields["cpu_seconds"] += 1000 * (mode == "watch")
            processes.append(process(pid, **fields))
        counters = {name: rate * t for name, rate in rates.items()}
        job.sample(*processes, job__cpu__limit_cores=cores, cgroup__cpu__limit_cores=2, **counters)
    return job.end(job__cpu__used_seconds=None)


IDLE = 0, 0
LOADER = {"name": "pt_data_worker", "role": "worker"}


def test_a_pool_in_each_process_is_a_problem_with_the_size_to_set():
    report = job_with([IDLE, *[(4, 12)] * 4], cores=16).report()
    [finding] = report.findings
    assert (finding.severity, finding.pids) == ("problem", [11, 12, 13, 14])
    assert (finding.evidence["by"], finding.evidence["waiting_ratio"]) == ("own_threads", 0.75)
    assert "OMP_NUM_THREADS=4," in finding.advice
    assert report.request.cores == 16


def test_a_recorder_that_the_crowd_delayed_still_finds_it():
    assert job_with([(2, 30)], seconds=20, late=16).findings() == [
        ("problem", "oversubscribed", 10)
    ]


@pytest.mark.parametrize("options", [{"late": 50}, {"mode": "watch"}])
def test_time_before_the_first_sample_makes_no_pool_of_a_process(options):
    assert job_with([(0.5, 0.5)] * 4, **options).findings() == []


def test_too_many_loaders_are_told_a_number_of_workers():
    [finding] = job_with([(0.2, 0.6), *[(0.225, 0.775, LOADER)] * 16], cores=4).report().findings
    assert (finding.severity, finding.evidence["workers"]) == ("problem", 3)


@pytest.mark.parametrize(
    ("team", "options"),
    [
        ([IDLE, *[(0.5, 0.5)] * 4], {}),
        ([(2, 2)], {}),
        ([(2, 14)], {"seconds": 5}),
        ([(0.5, 0.5)], {"others": 1.5, "seconds": 25}),
        ([(0.02, 0.2)], {"others": 1.9, "seconds": 600}),
        ([(0.02, 0.8)], {"others": 1.95}),
        ([(0.25, 0.25)] * 2, {"others": 0.5}),
    ],
    ids=[
        "make -j4",
        "four threads",
        "a moment",
        "a short run",
        "it sleeps",
        "asleep in a crowd",
        "ranks that wait side by side",
    ],
)
def test_waiting_that_costs_little_is_no_finding(team, options):
    assert job_with(team, **options).findings() == []


def test_neighbours_are_a_note_and_their_share_is_requested():
    report = job_with([IDLE, *[(0.4, 0.6)] * 2], others=1.2).report()
    [finding] = report.findings
    assert (finding.severity, finding.pids, finding.evidence["by"]) == ("note", [], "neighbours")
    assert report.request.cores == 2


def test_pools_behind_neighbours_are_a_note_that_tells_of_both():
    [finding] = job_with([IDLE, *[(0.1, 1.7)] * 4], others=1.6).report().findings
    assert (finding.severity, finding.evidence["by"]) == ("note", "neighbours")
    assert "OMP_NUM_THREADS=1" in finding.details[-1]


@pytest.mark.parametrize("used", [1.9, 1, 0.9, 0.6, 0.2])
def test_four_pools_as_large_as_the_machine_are_at_fault_however_busy_it_is(used):
    pools = [(used / 4, 1.95 - used / 4)] * 4
    [finding] = job_with([IDLE, *pools], others=2 - used).report().findings
    assert (finding.severity, finding.evidence["by"]) == ("problem", "own_threads")


@pytest.mark.parametrize(("used", "by"), [(0.9, "own_threads"), (0.6, "neighbours")])
def test_it_takes_more_pools_to_be_at_fault_the_more_neighbours_use(used, by):
    pools = [(used / 2, 1.95 - used / 2)] * 2
    [finding] = job_with([IDLE, *pools], others=2 - used).report().findings
    assert finding.evidence["by"] == by


def test_waiting_under_a_quota_is_the_quotas():
    job = job_with([(2, 14)], cgroup__cpu__periods=10, cgroup__cpu__throttled_periods=10)
    assert job.findings() == [("problem", "cpu_throttled")]


@pytest.mark.parametrize(
    ("trainer", "worker", "problem"),
    [
        ((0.4, 0.05), (0.3, 0.7), "oversubscribed"),
        ((0.15, 0.35), (0.3, 0.7), "input_starved"),
        ((0.3, 0.15), (0.05, 0.05), "input_starved"),
    ],
    ids=["only the workers wait", "all are slowed alike", "the workers wait for storage"],
)
def test_it_explains_a_lack_of_input_only_as_its_cause(trainer, worker, problem):
    starved = {"watched_seconds": 1, "input_wait_seconds": 0.5}
    found = job_with([(*trainer, starved), (*worker, LOADER)], others=1.3).findings()
    assert [kind for severity, kind, *_ in found if severity == "problem"] == [problem]
    assert "input_starved" in [kind for _, kind, *_ in found]


@pytest.mark.parametrize(
    ("trainer", "worker", "options", "problems"),
    [
        ((0.05, 0.5), (0.1, 0.9), {"seconds": 15}, []),
        ((0.4, 0.05), (0.3, 0.7), {"seconds": 15}, []),
        ((0.25, 0.25), (0.3, 0.7), {}, []),
        ((0.3, 0.15), (0.05, 0.05), {"seconds": 15}, ["input_starved"]),
        ((0.15, 0.35), (0.3, 0.7), {"seconds": 15, "others": 0}, ["input_starved"]),
        ((0.4, 0.05), (0.3, 0.7), {"seconds": 15, "others": 0}, ["oversubscribed"]),
    ],
    ids=[
        "all wait, briefly",
        "the workers wait, briefly",
        "it would wait little on a quiet machine",
        "the workers wait for storage",
        "no neighbours",
        "it crowds its own workers",
    ],
)
def test_a_lack_of_input_that_neighbours_may_have_caused_is_a_note(
    trainer, worker, options, problems
):
    starved = {"watched_seconds": 1, "input_wait_seconds": 0.5}
    job = job_with([(*trainer, starved), (*worker, LOADER)], **{"others": 1.3} | options)
    findings = {each.kind: each for each in job.report().findings}
    assert [kind for kind, each in findings.items() if each.severity == "problem"] == problems
    assert ("storage" in findings["input_starved"].advice) == (worker == (0.05, 0.05))


def test_workers_that_waited_for_a_core_only_as_they_started_leave_the_loader_at_fault():
    half_of_the_run = {"watched_seconds": 0.5, "input_wait_seconds": 0.3}
    job = job_with([(0.1, 0.3, half_of_the_run), (0.1, 0.45, LOADER)], others=1.8, seconds=30)
    assert ("problem", "input_starved", 10) in job.findings()


@pytest.mark.parametrize(
    ("slow", "problem"), [((0.4, 0.6), "oversubscribed"), ((1, 0), "straggler")]
)
def test_it_explains_a_straggler_only_as_its_cause(slow, problem):
    def rank(number, load, locked):
        return *load, {"role": "rank", "rank": number, "lock_wait_seconds": locked}

    team = [IDLE, rank(0, slow, 0), *(rank(n, (0.4, 0), 0.6) for n in (1, 2, 3))]
    found = job_with(team, cores=4, others=1).findings()
    assert [kind for severity, kind, *_ in found if severity == "problem"] == [problem]
    assert "straggler" in [kind for _, kind, *_ in found]


@pytest.mark.parametrize(
    ("text", "times"),
    [("2000000000 500000000 7\n", (2, 0.5)), ("0 0 0\n", None), ("", None), ("1 -1 1", None)],
)
def test_a_kernel_that_keeps_no_times_gives_none(text, times):
    machine = Machine()
    machine.write("proc/5/task/6/schedstat", text)
    assert read_thread_times(Files(str(machine.root)), 5, [6]).get(6) == times


def test_only_the_jobs_cores_are_counted():
    machine = Machine()
    machine.write(
        "proc/stat", "cpu  9 9 9 9\ncpu0 9 9 9 9 9 9 9\ncpu1 100 0 50 7 7 25 25 7\nintr 1\n"
    )
    assert read_busy_seconds(Files(str(machine.root)), {1}) == {1: 2.0}
