"""Which processes and streams make up a run under a real Slurm."""

import importlib.util
import shutil
from pathlib import Path

import pytest

import runvitals

from support import MIB, cli, report

# Usage: job.py NAME [EXIT_CODE [COMPANY]]. It goes on until that many have been sampled.
JOB = """
import os, pathlib, sys, time
name, code, company = [*sys.argv[1:], *["0", "1"][len(sys.argv) - 2 :]]
held = b"x" * (45 << 20)
def sampled(*words):
    texts = (path.read_text() for path in pathlib.Path().glob(".runvitals/*/*.jsonl"))
    return sum(all(w in text for w in words) and text.count('"sample"') > 1 for text in texts)
while not sampled(f'"pid":{os.getpid()},') or sampled(f'"{name}"') < int(company):
    time.sleep(2)
if code != "0":
    raise KeyError(name)
"""
RUN = "runvitals run -- python job.py"
MPIRUN = "mpirun --allow-run-as-root --mca oob_tcp_if_include lo --bind-to none -n 2"
needs_mpirun = pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")


@pytest.fixture
def submit(slurm):
    """Runs a batch script to its end, and gives the job's id."""

    def submit(script, options=""):
        Path("job.py").write_text(JOB)
        Path("job.sh").write_text(f"#!/bin/bash\n{script}\n")
        return slurm.shell(f"sbatch --parsable --wait {options} job.sh || :", 1800).split()[0]

    return submit


def runs_of(job):
    """The outcome, nodes and ranks of each run, by the name that it was given."""
    count = len(report(job).get("runs", [1]))
    runs = [report(f"{job}:{number}") for number in range(1, count + 1)]
    found = {
        run["command"][2]: (
            run["outcome"]["kind"],
            *((node["node"], *node.get("ranks", [])) for node in run["nodes"]),
        )
        for run in runs
    }
    assert len(found) == count
    return found


@pytest.mark.in_ci
def test_two_commands_in_turn_are_two_runs_of_a_main_process(submit):
    job = submit(f"{RUN} first 1\nsrun {RUN} second", "-w n1")
    assert runs_of(job) == {"first": ("failed", ("n1",)), "second": ("ok", ("n1",))}
    text = cli("report", job).stdout
    assert text == cli("report", f".runvitals/slurm-{job}").stdout
    assert "KeyError: 'first'" in text
    assert text.count("#SBATCH") == 1
    assert "has the line to paste" in Path(f"slurm-{job}.out").read_text()
    assert "rank" not in (text + Path(f"slurm-{job}.out").read_text()).lower()
    assert cli("report", job, "--fail-on-problem").returncode == 3


def test_two_commands_at_once_are_two_runs_and_a_steps_tasks_meet(submit):
    step = "srun --overlap --mem=200M"
    script = f"{step} {RUN} a 1 2 &\n{step} -N1 -n1 -w n2 {RUN} b &\n{RUN} c &\nwait"
    assert runs_of(submit(script, "-N2 -n2 --mem=700M")) == {
        "a": ("failed", ("n1", 0), ("n2", 1)),
        "b": ("ok", ("n2",)),
        "c": ("ok", ("n1",)),
    }


def test_a_requeue_is_an_attempt(submit):
    again = "[[ $SLURM_RESTART_COUNT -gt 0 ]] || { scontrol requeue $SLURM_JOB_ID; sleep 600; }"
    job = submit(f"{RUN} a\n{again}", "--requeue")
    summary = report(job)
    assert (summary["attempt"], summary["attempts"], "runs" in summary) == (2, 2, False)


def test_an_array_is_found_by_the_names_of_its_output_files(submit):
    job = submit(f"{RUN} t$SLURM_ARRAY_TASK_ID $((SLURM_ARRAY_TASK_ID != 1))", "--array=0-2")
    for task in range(3):
        assert Path(f"slurm-{job}_{task}.out").exists()
        assert report(f"{job}_{task}")["command"][2] == f"t{task}"
    array = report(job)
    assert array["outcomes"] == {"failed": 2, "ok": 1}
    assert [each["tasks"] for each in array["failures"]] == [[f"{job}_0", f"{job}_2"]]
    assert array["request"]["memory_bytes"] > array["peak_memory_bytes"]["max"] > 45 * MIB
    assert report(f".runvitals/slurm-{job}")["command"][2] == "t2"  # it has the array's own id
    assert runvitals.load(f"{job}_0").folder == f".runvitals/slurm-{job}_0"


@pytest.mark.parametrize("command", ["srun bash task.sh", "bash launch.sh"])
def test_srun_under_run_is_warned_of_and_gives_no_peak(submit, command):
    Path("launch.sh").write_text("srun bash task.sh\necho done")
    Path("task.sh").write_text("until grep -q 'not measured' slurm-*.out; do sleep 1; done")
    job = submit(f"runvitals run -- {command}", "--time=10")
    output = Path(f"slurm-{job}.out").read_text()
    assert output.startswith("runvitals: srun only asks Slurm")
    assert "`srun runvitals run -- ...`" in output
    assert "peak" not in output
    summary = report(job)
    assert (summary["outcome"]["kind"], summary["unmeasured"]["client"]) == ("ok", "srun")
    assert not {"peak_memory_bytes", "request"} & summary.keys()
    assert cli("report", job, "--max-memory", "1GiB").returncode == 1


def test_so_is_sbatch(slurm):
    output = slurm.shell("runvitals run -o out -- sbatch --wrap true")
    assert "runvitals: sbatch only submits the job" in output
    assert report()["unmeasured"]["client"] == "sbatch"


def test_a_run_on_both_sides_of_srun_is_the_tasks_run(submit):
    job = submit(f"runvitals run -- srun {RUN} a 0 2", "-N2 -n2 --mem=400M")
    assert runs_of(job) == {"a": ("ok", ("n1", 0), ("n2", 1))}
    assert "runvitals: " not in Path(f"slurm-{job}.out").read_text()


@needs_mpirun
def test_the_ranks_of_mpirun_meet(submit):
    job = submit(f"{MPIRUN} {RUN} a 0 2\n{RUN} b", "-N2 -n2 --mem=400M")
    runs = runs_of(job)
    assert runs.keys() == {"a", "b"}
    assert sorted(rank for _, *ranks in runs["a"][1:] for rank in ranks) == [0, 1]


@needs_mpirun
def test_the_other_hosts_of_mpirun_are_said_to_be_missing(submit):
    Path("rank.sh").write_text("until grep -q 'not measured' slurm-*.out; do sleep 1; done")
    job = submit(f"runvitals run -- {MPIRUN} bash rank.sh", "-N2 -n2 --mem=400M --time=5")
    summary = report(job)
    assert (summary["outcome"]["kind"], summary["unmeasured"]["client"]) == ("ok", "mpirun")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="there is no torch")
def test_a_step_for_each_node_of_one_torchrun_is_one_run(submit):
    torchrun = "torchrun --nnodes 2 --master-addr 127.0.0.1 --master-port 29517 --node-rank $n"
    step = f"srun -N1 -n1 runvitals run -- {torchrun} job.py a 0 2"
    job = submit(f"for n in 0 1; do {step} & done; wait", "-N2 -n2 --mem=700M")
    summary = report(job)
    assert (summary["outcome"]["kind"], "runs" in summary) == ("ok", False)
    assert sorted(node["ranks"] for node in summary["nodes"]) == [[0], [1]]
