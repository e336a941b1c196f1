"""The limit on threads on made-up machines, and `thread_growth` on made-up recordings."""

import pytest

from runvitals.core.snapshot import Origin
from runvitals.doctor.checkup import build_checkup
from runvitals.recorder.forecasts import Forecasts
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sampling.thread_limit import ThreadLimit
from runvitals.sources import processes
from runvitals.sources.linux.files import Files

from support.cases import SOURCES, process
from support.errors import KEY_ERROR, Job, raised
from support.machine import Machine

REFUSED = raised("RuntimeError", "can't start new thread", "<module>:29 step:8")
ORIGIN = Origin("cgroup pids.max", 0.0, [], code="cgroup")


def figures(count, limit, others=0):
    room = limit and limit - count - others
    names = (f"job.threads.{name}_tasks" for name in ("used", "limit", "headroom"))
    return dict(zip(names, (count, limit, room), strict=True))


def job_with(counts, limit=500, others=0, mib_each=0):
    job = Job([], 0, sources=SOURCES | {"job.threads.limit": ORIGIN.source})
    for count in counts:
        main = process(threads=count, mib=100 + count * mib_each)
        job.sample(main, cgroup__pids__refusals=0, **figures(count, limit, others))
    return job


def warnings(counts, limit=500):
    forecasts, sources = Forecasts(), {"job.threads.limit": ORIGIN}
    samples = (Sample(t, figures(n, limit), sources=sources) for t, n in enumerate(counts))
    return [warning for sample in samples for _, warning in forecasts.check(sample)]


def test_a_leak_is_found_and_warned_of_before_the_limit():
    finding = job_with(range(10, 310, 10)).end().first()
    assert (finding.severity, finding.kind, finding.pids) == ("problem", "thread_growth", [10])
    seen = finding.evidence
    assert (seen["thread_limit"], seen["limit_source"], seen["seconds_left"]) == (500, "cgroup", 20)
    assert warnings(range(10, 500, 10))[0].endswith(
        "allows 120 more; at this rate they run out in 12 s"
    )


@pytest.mark.parametrize(
    "counts",
    [
        [min(10 * t + 1, 200) for t in range(60)],
        [1, 1, *[480] * 58],
        [1 + 60 * (t % 5) for t in range(60)],
        [1 + t // 3 for t in range(60)],
    ],
    ids=["a pool fills", "a large pool", "a pool for each step, shut down", "a lazy pool"],
)
def test_a_pool_is_no_finding_and_no_warning(counts):
    assert (job_with(counts).end().findings(), warnings(counts)) == ([], [])


def test_a_rise_that_may_be_one_pool_is_noted_only_within_reach_of_the_limit():
    assert job_with(range(1, 61), 3000).end().findings() == [("note", "thread_growth", 10)]
    assert job_with(range(1, 61), 30_000).end().findings() == []


@pytest.mark.parametrize("step", [10, 70], ids=["slow", "too fast for a trend"])
def test_the_leak_leads_its_error_and_ram_is_not_blamed(step):
    job = job_with(range(5, 500, step), mib_each=8).raises(10, REFUSED).end(1)
    assert [each for each in job.findings() if each[0] == "problem"] == [
        ("problem", "thread_growth", 10)
    ]
    finding = next(each for each in job.report().findings if each.kind == "thread_growth")
    assert (finding.evidence["line"], finding.evidence["threads_per_second"]) == (8, step)


def test_a_looser_limit_does_not_stand_in_once_the_job_is_gone():
    limit = ThreadLimit(Sources(processes.Job(0), Files(str(Machine().root))))
    cgroup = {"cgroup.pids.limit_tasks": 120, "cgroup.pids.used_tasks": 9}
    living, gone = Sample(0, dict(cgroup), [process(threads=5)]), Sample(1, dict(cgroup))
    limit.add_to(living), limit.add_to(gone)
    assert [each.metrics.get("job.threads.limit_tasks") for each in (living, gone)] == [120, None]


def test_a_refusal_that_the_kernel_counted_needs_no_growth():
    finding = job_with([4] * 20).raises(10, REFUSED).end(1, cgroup__pids__refusals=1).first()
    assert finding.summary == "The job reached its limit on threads and processes"


@pytest.mark.parametrize(("counts", "error"), [([4] * 20, REFUSED), (range(9, 499, 10), KEY_ERROR)])
def test_an_error_that_the_limit_does_not_explain_stays_the_problem(counts, error):
    found = job_with(counts).raises(10, error).end(1).findings()
    assert [kind for severity, kind, *_ in found if severity == "problem"] == ["exception"]


def test_a_native_exit_is_put_down_to_the_limit_only_with_the_kernels_count():
    assert job_with([490] * 20).end(1).findings() == []
    assert job_with([490] * 20).end(1, cgroup__pids__refusals=1).first().kind == "thread_growth"


@pytest.mark.parametrize("version", [1, 2])
def test_the_level_with_least_room_is_the_limit(version):
    machine = Machine(version)
    if version == 1:
        machine.write("proc/self/cgroup", "5:pids:/job/task\n")
        machine.mounts("/ /sys/fs/cgroup/pids rw - cgroup none rw,pids")
    for group, limit, used, refused in [("/job/task", 100, 10, 3), ("/job", 1000, 980, 0)]:
        for name, text in {"max": limit, "current": used, "events": f"max {refused}"}.items():
            machine.write(f"{machine.folder('pids', group)}/pids.{name}", f"{text}\n")
    snapshot = machine.snapshot()
    names = "job.threads.limit_tasks", "job.threads.headroom_tasks", "cgroup.pids.refusals"
    assert [snapshot.metrics[name] for name in names] == [1000, 20, 3]
    checkup = build_checkup(snapshot, {}, None)
    assert (1000, "cgroup pids.max") in [(each.value, each.source) for each in checkup.limits]
    assert "few_threads" in [each.kind for each in checkup.warnings]


@pytest.mark.parametrize(
    ("user", "capabilities", "uid_map", "room"),
    [
        (1000, 0, "0 0 4294967295", 64 - 5 - 20),
        (0, 0, "0 0 4294967295", None),
        (1000, 1 << 24, "0 0 4294967295", None),
        (0, 2**41 - 1, "0 100000 65536", 64 - 5 - 30),
    ],
    ids=["a user", "root", "CAP_SYS_RESOURCE", "a rootless container's root"],
)
def test_ulimit_counts_the_users_threads_unless_it_is_exempt(user, capabilities, uid_map, room):
    machine = Machine()
    for pid, uid, threads in [("self", user, 5), (7, user, 5), (8, 1000, 20), (9, 0, 30)]:
        status = f"Name:\tx\nUid:\t{uid}\t0\nThreads:\t{threads}\nCapEff:\t{capabilities:016x}\n"
        machine.write(f"proc/{pid}/status", status)
    machine.write("proc/self/limits", "Limit\nMax processes             64     128     processes\n")
    machine.write("proc/self/uid_map", uid_map)
    assert machine.snapshot().metrics.get("job.threads.headroom_tasks") == room


@pytest.mark.parametrize(("change", "what"), [(1, "processes"), (-1, "threads")])
def test_processes_are_said_to_keep_starting_only_if_their_number_rose(change, what):
    job = Job([], 0, sources=SOURCES | {"job.threads.limit": ORIGIN.source})
    for t in range(30):
        job.sample(process(), job__processes=40 + change * t, **figures(80 + 10 * t, 500))
    assert job.end().first().summary.startswith(f"The job kept starting {what}")
