"""What to request next time, the line to paste, and what was granted."""

import signal

import pytest
import yaml

from runvitals.analysis.findings import Finding
from runvitals.analysis.need import find_need
from runvitals.analysis.request import plan_request
from runvitals.analysis.timeline import Timeline
from runvitals.core.grant import Grant
from runvitals.recording import format
from runvitals.recording.events import Step
from runvitals.sources.devices import Card
from runvitals.views.summary_figures import figures

from support import GIB, MIB
from support.cases import Recording, process
from support.grants import slurm
from support.streams import START

HOUR = 3600
WHOLE = "MEM_PER_NODE=8192 CPUS_ON_NODE=8 CPUS_PER_TASK=8"


def ran(grant=None, seconds=600, limit=None, waited=0, mib=1000, cores=1, pid=10, **options):
    """`waited` is how long its allocation had lasted when it began."""
    metrics = {"devices": options.pop("devices", ()), **options.pop("metrics", {})}
    job = Recording(seconds / 10, grant=grant, pid=pid, **options)
    if limit:
        job.add(format.Deadline(0, START - waited + limit, "squeue", limit))
    for _ in range(9):
        used = (job.t + seconds / 10) * cores
        job.sample(process(pid, mib), job__cpu__used_seconds=used, **metrics)
    return job


def ended(job, **how):
    return job.end(job__cpu__used_seconds=None, **how)


def planned(job, *findings):
    nodes = job.report().nodes
    return plan_request([find_need(nodes, Timeline([job.stream], START).cases, list(findings))])


@pytest.mark.parametrize(
    ("evidence", "mib", "is_a_floor"), [({"final_bytes": 1100 * MIB}, 1536, False), ({}, 512, True)]
)
def test_it_covers_where_the_growth_will_stop(evidence, mib, is_a_floor):
    recording = Recording()
    for t in range(1, 31):
        recording.sample(process(mib=100 + 10 * t))
    [growth] = recording.end().report().findings
    growth.evidence |= evidence
    request = planned(recording, growth)
    assert (request.memory_bytes, request.memory_is_a_floor) == (mib * MIB, is_a_floor)


def test_a_whole_run_is_set_beside_its_grant():
    shown = figures(ended(ran(slurm(WHOLE), limit=8 * HOUR, cores=2)).report())
    assert shown["Granted"] == ["8.0 GiB of memory and 8 cores, for 8 h"]
    assert shown["Request"] == [
        "1.5 GiB of memory and 2 cores, for 15 min",
        "#SBATCH --mem=1536M --cpus-per-task=2 --time=00:15:00",
    ]


@pytest.mark.parametrize("grant", [None, Grant("none"), Grant("docker"), Grant("a later one")])
def test_without_a_scheduler_there_is_no_line_and_no_time(grant):
    shown = figures(ended(ran(grant)).report())
    assert shown["Request"] == ["1.5 GiB of memory and 1 core"]
    assert shown["Granted"] == []


@pytest.mark.parametrize(
    "end",
    [
        lambda job: ended(job, code=1),
        lambda job: ended(job, signal=signal.SIGTERM),
        lambda job: job.add(format.End(job.t, "detached")),
        lambda job: job,  # cut off
        lambda job: setattr(job.stream, "recorder_alive", True) or job,
    ],
)
def test_an_early_end_gives_floors_and_lowers_no_grant(end):
    assert figures(end(ran(slurm(WHOLE), 10, 8 * HOUR)).report())["Request"] == [
        "at least 1.5 GiB of memory and 1 core, for 8 h",
        "#SBATCH --mem=8G --cpus-per-task=8 --time=08:00:00",
    ]


def test_an_early_end_leaves_an_unknown_time_limit_alone():
    request = ended(ran(slurm(WHOLE), 10), code=1).report().request
    assert (request.time_is_a_floor, request.line) == (True, "#SBATCH --mem=8G --cpus-per-task=8")


@pytest.mark.parametrize(
    ("limit", "time"), [(60, "00:05:00"), (HOUR, "01:15:00"), (48 * HOUR, "2-10:00:00")]
)
def test_a_time_that_ran_out_is_not_asked_for_again(limit, time):
    job = ended(ran(slurm(WHOLE), limit, limit), signal=signal.SIGTERM)
    assert job.report().request.line.endswith(f"--time={time}")


def test_after_a_time_limit_it_covers_the_steps_that_were_left():
    job = Recording(60, grant=slurm(WHOLE)).add(format.Deadline(0, START + HOUR, "squeue", HOUR))
    for step in range(1, 60):
        job.add(Step(job.t, 10, step, total=240)).sample(process())
    assert ended(job, signal=signal.SIGTERM).report().request.line.endswith("--time=05:00:00")


def test_the_limit_that_one_node_learned_holds_for_all():
    asking = ended(ran(slurm(WHOLE), HOUR, HOUR), signal=signal.SIGTERM)
    other = ended(ran(slurm(WHOLE), HOUR, mib=2000, node="b"), signal=signal.SIGTERM)
    report = asking.report(other)
    assert (report.tightest_node.node, report.granted.time_seconds) == ("b", HOUR)


def test_it_covers_what_slurm_counted():
    killed = Finding("oom_kill", "problem", "a", [], "", [], {"counted_bytes": 20 * GIB}, "")
    assert planned(ended(ran(slurm(WHOLE))), killed).memory_bytes == 24 * GIB


def test_time_rises_too_if_a_signal_let_the_job_stop_in_good_time():
    stopped = Finding("stopped", "problem", "a", [], "", [], {"by": "time_limit"}, "")
    request = planned(ended(ran(slurm(WHOLE), HOUR / 2, HOUR)), stopped)
    assert (request.time_seconds, request.time_is_a_floor) == (75 * 60, True)


def test_a_small_job_leaves_room_for_its_recorder():
    assert ended(ran(slurm(WHOLE), mib=100)).report().request.memory_bytes == 256 * MIB


def test_what_the_script_did_before_takes_time_too():
    job = ended(ran(slurm(WHOLE), 600, 8 * HOUR, waited=HOUR))
    assert job.report().request.time_seconds == 1.5 * HOUR


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ("MEM_PER_CPU=1024 CPUS_ON_NODE=8 CPUS_PER_TASK=8", "--mem-per-cpu=384M --cpus-per-task=4"),
        ("MEM_PER_CPU=1024 CPUS_ON_NODE=48", "--mem-per-cpu=32M --cpus-per-task=48"),  # exclusive
        ("MEM_PER_GPU=4096 GPUS_ON_NODE=2", "--mem-per-gpu=768M --cpus-per-task=4"),
        ("MEM_PER_GPU=4096", "--cpus-per-task=4"),
        ("CPUS_PER_GPU=8 GPUS_ON_NODE=2 CPUS_ON_NODE=16", "--mem=1536M --cpus-per-gpu=2"),
        ("NTASKS=3 TASKS_PER_NODE=3 CPUS_ON_NODE=9", "--mem=1536M --cpus-per-task=2"),
        ("NTASKS=3 TASKS_PER_NODE=3 CPUS_ON_NODE=5", "--mem=1536M --cpus-per-task=1"),
        ("STEP_TASKS_PER_NODE=2", "--mem=2560M --cpus-per-task=4"),  # one of the two is recorded
    ],
)
def test_the_line_is_in_the_terms_that_the_job_asked_in(given, flags):
    line = ended(ran(slurm(given), cores=4)).report().request.line
    assert line == f"#SBATCH {flags} --time=00:15:00"


def test_memory_is_for_each_node_and_cpus_are_for_each_task():
    layout = "MEM_PER_NODE=8192 STEP_TASKS_PER_NODE=2,1 CPUS_PER_TASK=4"
    on_a, on_b = slurm(f"{layout} CPUS_ON_NODE=8"), slurm(f"{layout} CPUS_ON_NODE=4 NODEID=1")
    first, second = (ended(ran(on_a, pid=10 + rank, rank=rank)) for rank in (0, 1))
    report = first.report(second, ended(ran(on_b, node="b", rank=2, cores=3)))
    assert report.request.line == "#SBATCH --mem=2560M --cpus-per-task=3 --time=00:15:00"
    assert figures(report)["Granted"] == ["8.0 GiB of memory and 8 cores for 2 tasks on a"]


def test_what_is_asked_for_each_node_covers_the_one_that_needs_most_of_each():
    large = ended(ran(slurm(WHOLE), mib=2000, cores=1))
    report = large.report(ended(ran(slurm(WHOLE), node="b", mib=100, cores=3)))
    assert figures(report)["Request"][0].startswith("2.5 GiB of memory and 3 cores for each node")


@pytest.mark.parametrize(
    ("gpus", "quota", "more"), [(None, None, {}), (2, 3.5, {"cpu": 4, "nvidia.com/gpu": 2})]
)
def test_a_pods_line_is_its_resources(gpus, quota, more):
    job = ran(Grant("kubernetes", gpus=gpus), metrics={"cgroup__cpu__limit_cores": quota})
    assert yaml.safe_load(ended(job).report().request.line) == {
        "resources": {
            "requests": {"cpu": 1, "memory": "1536Mi"},
            "limits": {"memory": "1536Mi", **more},
        }
    }


def gpu(index, used_by_job=None, busy=None):
    metrics = {"memory.total_bytes": GIB} | ({} if busy is None else {"utilisation_ratio": busy})
    facts = {"id": f"GPU-{index}", "kind": "cuda", "name": "A", "index": index}
    return Card(**facts, metrics=metrics, used_by_job=used_by_job)


def test_a_pods_line_does_not_drop_gpus_in_silence():
    line = ended(ran(Grant("kubernetes"), devices=[gpu(0, True)])).report().request.line
    assert (line.endswith("# add its GPUs"), list(yaml.safe_load(line))) == (True, ["resources"])


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ([(True,), (False,), (None, 0), (None, 0)], "4 GPUs (1 used, 3 idle)"),
        ([(True, 0), (None, 0.5), (None,)], "4 GPUs (1 used, 3 unknown)"),
        ([(None, 0)] * 4, "4 GPUs (4 idle)"),
        ([(None, 0.9)] * 4, "4 GPUs"),
        ([(True,), *[(None, 0)] * 7], "4 GPUs"),  # it sees the whole node's
        ([], "4 GPUs"),
    ],
)
def test_a_gpu_is_idle_only_on_evidence(cards, words):
    job = ran(slurm("GPUS_ON_NODE=4"), devices=[gpu(i, *each) for i, each in enumerate(cards)])
    assert figures(ended(job).report())["Granted"] == [f"8.0 GiB of memory and {words}"]
