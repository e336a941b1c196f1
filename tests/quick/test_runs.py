"""The commands of one Slurm allocation, the tasks of an array, and jobs by their ids."""

import os
import re
import signal
from pathlib import Path

import pytest

import runvitals
from runvitals.analysis.report import build_report
from runvitals.recording.folders import default_folder, latest_folder, next_sequence
from runvitals.recording.parts import has_other_commands
from runvitals.sources import launcher
from runvitals.sources.grant import read_grant
from runvitals.views.summary import summary as summary_of

from support import MIB, assert_one_clear_line, cli, report
from support.grants import variables
from support.streams import START, MadeUp

BATCH = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "2"}
TORCHRUN = "torchrun --nnodes 2 --rdzv-endpoint n1:{} train.py"


def step(number, task=0, tasks=2):
    own = {"SLURM_STEP_ID": number, "SLURM_PROCID": task, "SLURM_STEP_NUM_TASKS": tasks}
    return {name: str(value) for name, value in own.items()}


def mpi(rank):
    return {"OMPI_COMM_WORLD_RANK": str(rank), "PMIX_NAMESPACE": "99"}


def write(
    command, node="n1", at=0, code=0, variables=None, folder=None, mib=100, pid=None, cores=0
):
    """Ten seconds of a command, with the header that its variables would give it."""
    environment = BATCH | (variables or {})
    (run, launch), rank = launcher.run_ids(environment), launcher.rank(environment)
    path = folder or default_folder([], environment)
    sequence = next_sequence(path)
    job = MadeUp(
        path,
        node,
        START + at,
        pid=pid or 100 + sequence,
        command=command.split(),
        sequence=sequence,
        run=run,
        launch=launch,
        rank=rank and rank.number,
        job=launcher.job_id(environment),
        array_size=launcher.array_size(environment),
        grant=read_grant(environment),
        is_named=folder is not None,
    )
    for second in range(10):
        metrics = {"job.memory.limit_bytes": 4000 * MIB, "job.cpu.used_seconds": cores * second}
        job.samples(mib * MIB, metrics=metrics)
    if code < 0:
        return job.end("signalled", signal=-code, cause=signal.Signals(-code).name)
    return job.end(exit_code=code)


def grouped(name="7"):
    """For each attempt, the nodes of each run."""
    attempts = runvitals.load(name).runs
    return [[" ".join(s.header.node for s in run) for run in runs] for runs in attempts]


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({}, None),
        (step(0, tasks=1), None),
        (step(0, tasks=1) | {"PMI_RANK": "0"}, None),
        ({"SLURM_STEP_ID": "4294967290"}, None),
        (step(0), 0),
        (step(0, 1), 1),
        ({"RANK": "0"}, 0),
        (step(0) | {"PMI_RANK": "3", "MPI_LOCALRANKID": "3"}, 3),
    ],
)
def test_only_one_of_several_tasks_is_a_rank(variables, rank):
    found = launcher.rank(BATCH | variables)
    assert (found and found.number) == rank


@pytest.mark.parametrize("at", [1, 60], ids=["at once", "in turn"])
@pytest.mark.parametrize(
    "variables",
    [({}, {}), (step(0, tasks=1), step(1, tasks=1)), ({}, step(0, tasks=1)), [step(0, 0, 1)] * 2],
    ids=["plain", "steps", "both", "in one shell"],
)
def test_two_commands_are_two_runs_and_the_first_ones_failure_shows(at, variables):
    write("python train.py", code=3, variables=variables[0])
    write("python train.py", at=at, variables=variables[1])
    summary = report("7")
    assert (summary["outcome"]["exit_code"], summary["attempts"], summary["run"]) == (3, 1, 1)
    assert [run["outcome"]["kind"] for run in summary["runs"]] == ["failed", "ok"]
    assert report("7:2")["outcome"]["kind"] == "ok"
    assert_one_clear_line(cli("report", "7", "--attempt", 2), "no attempt 2", "slurm-7:2")


def test_runs_are_listed_and_only_the_failed_are_shown_in_full():
    write("python prepare.py")
    write("python train.py --lr 3", at=20, code=1)
    write("python test.py", at=40, mib=300)
    text = cli("report", ".runvitals/slurm-7").stdout
    assert text.startswith("The job has 3 runs, of which 1 went wrong\n")
    assert all(each in text for each in ["python prepare.py", "--lr 3", "peak 300 MiB"])
    assert (text.count("\nMemory "), text.count("Run 2: train.py ended with exit code 1")) == (1, 1)
    checked = cli("report", "7", "--max-memory", "200MiB")
    assert (checked.returncode, checked.stderr[:31]) == (3, "runvitals: run 3: the job held ")
    assert "that is run 2 of 3" in cli("report", "7", "--csv", "x.csv").stderr
    assert "(run 2 of 3)" in cli("top", "7").stdout
    assert "test.py" in cli("top", "7:3").stdout
    assert set(runvitals.load(7).to_pandas()["run"]) == {1, 2, 3}
    assert len(runvitals.load("7:1").to_pandas()) == 10


def test_the_latest_run_tells_of_an_earlier_failure():
    write("python train.py", code=1)
    write("python test.py", at=40)
    text = cli("report").stdout
    assert text.startswith("test.py ended with exit code 0")
    assert "this is run 2 of the job's 2; run 1 failed" in text


def test_one_command_has_no_word_of_runs():
    write("python train.py")
    assert not {"run", "runs"} & report("7").keys()
    assert "run" not in runvitals.load("7").to_pandas()


def test_the_tasks_of_each_step_meet_whatever_their_clocks_say():
    for number, task, node, at in [(0, 0, "a", 0), (1, 1, "d", 1), (1, 0, "c", 2), (0, 1, "b", 99)]:
        write(f"python part{task}.py", node, at, variables=step(number, task))
    assert grouped() == [["a b", "d c"]]


def test_each_command_of_a_steps_script_is_a_run():
    write("python prepare.py", "a", 0, variables=step(0, 0))
    write("python train.py", "b", 1, variables=step(0, 1))
    write("python train.py", "a", 20, variables=step(0, 0))
    write("python train.py", "b", 40, variables=step(0, 1))
    write("python train.py", "a", 40, variables=step(0, 0))
    assert grouped() == [["a", "b a", "b a"]]


def test_mpirun_has_a_step_only_on_its_other_hosts():
    write("python train.py", "a", variables=mpi(0))
    write("python train.py", "a", variables=mpi(1))
    write("python train.py", "b", variables=mpi(2) | step(0, tasks=1))
    write("python test.py", "a")
    assert grouped() == [["a a b", "a"]]


def test_ranks_that_are_started_by_hand_meet_at_their_port():
    for number, (node, rank, port) in enumerate(["a01", "b02", "c11", "d12"]):
        write("train", node, variables=step(number, tasks=1) | {"RANK": rank, "MASTER_PORT": port})
    assert grouped() == [["a c", "b d"]]


def test_steps_that_join_one_rendezvous_are_one_run():
    starts = [("a", 1, 0), ("b", 2, 0), ("c", 1, 5), ("d", 2, 0), ("a", 1, 12), ("c", 1, 17)]
    for number, (node, port, at) in enumerate(starts):
        write(TORCHRUN.format(port), node, at, variables=step(number, tasks=1))
    for number, node in enumerate("ef", 10):
        write("torchrun --nnodes=1 train.py", node, variables=step(number, tasks=1))
    assert grouped() == [["a c", "b d", "a c", "e", "f"]]


def test_a_programs_own_count_of_nodes_is_no_rendezvous():
    for seed in (1, 2):
        write(f"python graph.py --num_nodes 500 --seed {seed}")
    assert grouped() == [["n1", "n1"]]


def test_a_recording_inside_another_is_the_same_run():
    write("python train.py", pid=50)
    write("python train.py", at=1, pid=50)
    assert grouped() == [["n1 n1"]]


def test_a_requeue_is_an_attempt_with_runs_of_its_own():
    write("python prepare.py")
    write("python train.py", at=20, code=-15)
    write("python train.py", at=99, variables={"SLURM_RESTART_COUNT": "1"})
    assert grouped() == [["n1", "n1"], ["n1"]]
    assert (report("7")["attempt"], report("7", "--attempt", 1)["run"]) == (2, 2)
    assert_one_clear_line(cli("report", "7:2"), "attempt 2", "has no run 2")


def test_one_program_again_in_a_named_folder_is_an_attempt():
    write("python train.py", code=1, folder="out")
    write("python train.py --resume", at=20, folder="out")
    assert grouped("out") == [["n1"], ["n1"]]
    write("python test.py", at=40, folder="out")
    assert grouped("out") == [["n1"] * 3]


@pytest.mark.parametrize(("outer", "inner", "runs"), [(0, 0, 1), (1, 1, 1), (1, 0, 2)])
def test_a_run_around_srun_gives_way_to_those_inside_unless_only_it_failed(outer, inner, runs):
    write("srun runvitals run -- python train.py", code=outer)
    write("python train.py", at=1, code=inner, variables=step(0, tasks=1))
    assert grouped() == [["n1"] * runs]


def test_an_existing_path_wins_over_a_jobs_id():
    write("python job.py")
    write("python folder.py", folder="7")
    assert report("7")["command"] == ["python", "folder.py"]


def test_an_id_may_follow_the_kinds_to_ignore():
    write("python job.py")
    assert report("--ignore", "killed", "7")["command"] == ["python", "job.py"]


@pytest.mark.parametrize(
    ("name", "words"), [("8", "no job 8 under"), ("7_1", "no job 7_1"), ("7:2", "has no run 2")]
)
def test_what_is_not_there(name, words):
    write("python train.py")
    for verb in ("report", "top"):
        assert_one_clear_line(cli(verb, name), words)
    with pytest.raises(runvitals.InputError, match=words):
        runvitals.load(name).to_pandas()


def write_array(*codes, size=None):
    """As in Slurm, the last task has the array's own id."""
    for task, code in enumerate(codes):
        own = 20 if task == len(codes) - 1 else 21 + task
        variables = {"JOB_ID": own, "ARRAY_JOB_ID": 20, "ARRAY_TASK_ID": task}
        variables["ARRAY_TASK_COUNT"] = size or len(codes)
        named = {f"SLURM_{name}": str(value) for name, value in variables.items()}
        write(f"python train.py {task}", code=code, variables=named, mib=100 * (1 + task))


def test_a_task_is_found_by_both_its_ids():
    write_array(0, 0)
    names = ["20_0", "21", ".runvitals/slurm-21", "20_1", ".runvitals/slurm-20"]
    assert [report(name)["command"][2] for name in names] == list("00011")
    assert latest_folder().startswith(".runvitals/slurm-20_")
    assert_one_clear_line(cli("top", "20"), "job 20 is an array", "20_0")
    assert_one_clear_line(cli("report", "20", "--html", "x.html"), "one task", "20_0")


def test_an_array_is_summed_up_with_its_failures_by_cause():
    write_array(0, 1, 1, 0, -11, 1, *[0] * 14, size=22)
    array = report("20")
    assert (array["outcomes"], array["unrecorded"]) == ({"ok": 16, "failed": 3, "signal": 1}, 2)
    assert [each["tasks"] for each in array["failures"]] == [["20_1", "20_2", "20_5"], ["20_4"]]
    assert [each["id"] for each in array["tasks"]] == [f"20_{n}" for n in range(20)]
    assert array["request"]["memory_bytes"] == report("20_19")["request"]["memory_bytes"]
    text = cli("report", "20").stdout
    assert text.startswith(
        "Array 20 has 22 tasks: 16 finished, 3 failed, 1 killed by a signal, 2 not recorded\n\n"
        "3 tasks (1-2,5), such as 20_1: train.py ended with exit code 1"
    )
    assert "Task 20_4: train.py was killed by SIGSEGV" in text
    assert "peak 100 MiB to 2.0 GiB, median 1.1 GiB" in text


def test_an_array_passes_a_check_only_if_every_task_does():
    write_array(0, 0, 0)
    assert cli("report", "20", "--max-memory", "1GiB").returncode == 0
    over = cli("report", "20", "--max-memory", "250MiB")
    assert (over.returncode, over.stderr[:21]) == (3, "runvitals: task 20_2:")
    os.unlink(next(Path(".runvitals/slurm-20_1").iterdir()))
    unsure = cli("report", "20", "--max-memory", "1GiB")
    assert (unsure.returncode, "1 unreadable" in unsure.stdout) == (1, True)


def test_a_long_task_is_summed_up_without_its_samples(monkeypatch):
    monkeypatch.setattr("runvitals.recording.writer._QUICKLY_READ_BYTES", 1000)
    job = MadeUp(array_size=2).samples(*range(1, 100)).end(exit_code=3)
    whole = build_report([job.writer.stream], START)
    assert len(runvitals.load("out").to_pandas()) == 99
    assert "no figures" not in cli("top", "out").stdout
    monkeypatch.delattr("runvitals.recording.fold.job.add_sample")
    assert build_report(runvitals.load("out").attempts[0], START) == whole


def busy(command, cores=1, given="", **how):
    """In a job that has 8 cores and 8 GiB for two tasks."""
    whole = "MEM_PER_NODE=8192 CPUS_ON_NODE=8 TASKS_PER_NODE=2"
    write(command, variables=variables(f"{whole} {given}", "SLURM_"), cores=cores, **how)


def lines_in(*arguments):
    return re.findall("#SBATCH (.*)", cli("report", *arguments).stdout)


def test_an_arrays_line_fits_every_task():
    for task, (mib, cores) in enumerate([(1000, 1), (100, 6)]):
        busy("train", cores, f"JOB_ID={21 + task} ARRAY_JOB_ID=20 ARRAY_TASK_ID={task}", mib=mib)
    assert lines_in("20") == ["--mem=1536M --cpus-per-task=3 --time=00:05:00"]
    busy("train", 1, "JOB_ID=20 ARRAY_JOB_ID=20 ARRAY_TASK_ID=2", code=1)
    assert lines_in("20") == ["--mem=8G --cpus-per-task=4"]


@pytest.mark.parametrize(
    ("second", "line"),
    [
        ({"at": 600}, "--mem=1536M --cpus-per-task=2 --time=00:15:00"),
        ({"at": 5}, "--mem=2G --cpus-per-task=3 --time=00:05:00"),
        (
            {"at": 5, "node": "n2", "given": "STEP_ID=0 STEP_NUM_TASKS=1"},
            "--mem=1536M --cpus-per-task=2 --time=00:05:00",
        ),
        ({"at": 600, "code": 1}, "--mem=8G --cpus-per-task=4"),
    ],
)
def test_the_only_line_of_several_runs_is_for_them_all(second, line):
    busy("prepare", mib=1000)
    busy("train", cores=4, mib=100, **second)
    assert lines_in("7") == lines_in("7:1") == lines_in("7:2") == lines_in() == [line]
    assert f"<code>#SBATCH {line}</code>" in cli("report", "7", "--html", "-").stdout
    last = report("7:2")
    assert last["job_request"]["line"] == f"#SBATCH {line}"
    assert (last["request"]["memory_bytes"], "line" in last["request"]) == (256 * MIB, False)


@pytest.mark.parametrize("at", [5, 60], ids=["at once", "in turn"])
def test_steps_of_unlike_shapes_leave_the_cpus_of_a_task_alone(at):
    busy("prepare", 8, "STEP_ID=0 STEP_NUM_TASKS=1 STEP_TASKS_PER_NODE=1")
    busy("train", 1, "STEP_ID=1 STEP_NUM_TASKS=2 STEP_TASKS_PER_NODE=2", at=at)
    assert lines_in("7") == [f"--mem={640 if at == 5 else 384}M --time=00:05:00"]


def test_a_run_that_was_not_measured_leaves_the_job_without_a_line():
    busy("prepare")
    busy("srun python train.py", at=60)
    assert lines_in("7") == lines_in("7:1") == []


@pytest.mark.parametrize(
    ("first", "second", "is_another"),
    [
        ({}, {}, True),
        (step(0, 1), step(1), True),
        (step(0, 1), step(0), False),
        ({}, {"SLURM_RESTART_COUNT": "1"}, False),
    ],
)
def test_another_command_shows_in_the_headers(first, second, is_another):
    write("prepare", variables=first)
    own = write("train", at=20, variables=second).header
    assert has_other_commands(own, ".runvitals/slurm-7") == is_another


@pytest.mark.parametrize("part", ["is_one_node", "is_one_run"])
def test_the_summary_of_a_part_of_the_job_has_no_line(part):
    whole = build_report([write("train").writer.stream], START)
    text = summary_of(whole, "out", **{part: True})
    assert ("#SBATCH" in text, "`runvitals report out` has the line" in text) == (False, True)
    assert "#SBATCH" in summary_of(whole, "out")


def test_a_requeued_job_may_have_done_only_the_rest_of_its_work():
    busy("train", given="RESTART_COUNT=1")
    assert lines_in("7") == ["--mem=256M --cpus-per-task=1"]
