"""Who stopped a job, under a real Slurm.

Slurm may kill the recorder within milliseconds of the batch script, and it is slow here. So these
read the report, but for one whose cluster holds the kill back.
"""

import importlib.util
from pathlib import Path

import pytest

from support import report, wait_for
from support.slurm import Slurm

WORK = """
import pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
def is_followed(record):
    return b'"sample"' in record.partition(b'"slurm_output"')[2]
while not any(is_followed(each.read_bytes()) for each in folder.glob("*.jsonl")):
    time.sleep(0.5)
pathlib.Path(f"{folder}.ready").touch()
while True:
    sum(range(20_000))
    time.sleep(0.1)
"""


def submit(slurm, name, launcher=""):
    """The id of a job that is being recorded into the folder `name`."""
    Path("work.py").write_text(WORK)
    script = f"{launcher} runvitals run -o {name} -- python work.py {name}; echo done"
    return slurm.shell(f"sbatch --parsable --mem=300M -o {name}.log --wrap '{script}'").strip()


def once_ready(slurm, name, job, command):
    slurm.shell(f"""
        until [ -e {name}.ready ]; do sleep 1; done
        {command}
        while [ -n "$(squeue -h -j {job} -t running,completing)" ]; do sleep 2; done
    """)


def stop_of(name, by):
    def stops():
        return [each for each in report(name)["findings"] if each["evidence"].get("by") == by]

    # A record from another machine counts as cut off only after a silence.
    [found] = wait_for(stops)
    assert found["kind"] == "stopped"
    assert (found["severity"], found["pids"]) == ("problem", [])
    return found


@pytest.mark.in_ci
def test_scancel(slurm):
    job = submit(slurm, "plain")
    once_ready(slurm, "plain", job, f"scancel {job}")
    evidence = stop_of("plain", by="cancelled")["evidence"]
    assert evidence["slurm_line"] in Path("plain.log").read_text()


def test_the_summary_reaches_the_output_if_slurm_leaves_time(tmp_path, monkeypatch):
    epilog = tmp_path / "epilog"  # Slurm runs it between the script's end and the kill
    epilog.write_text(
        "#!/bin/sh\nfor _ in $(seq 60); do\n"
        f"grep -qs ^Record {tmp_path}/*/plain.log && break; sleep 1\ndone\n"
    )
    epilog.chmod(0o755)
    with Slurm(tmp_path, "--set", f"TaskEpilog={epilog}") as cluster:
        job = submit(cluster.enter_new_folder(monkeypatch), "plain")
        once_ready(cluster, "plain", job, f"scancel {job}")
    assert "Problem    The job was cancelled in Slurm" in Path("plain.log").read_text()


def test_the_time_limit(slurm):
    jobs = {"plain": submit(slurm, "plain"), "step": submit(slurm, "step", "srun")}
    for name, job in jobs.items():
        once_ready(slurm, name, job, f"scontrol update job={job} TimeLimit=1")
        assert stop_of(name, by="time_limit")["evidence"]["slurm_reason"] == "time_limit"


def test_a_requeue(slurm):
    job = submit(slurm, "plain")
    once_ready(slurm, "plain", job, f"scontrol requeuehold {job}")
    assert "requeue" in stop_of("plain", by="cancelled")["summary"]


def test_a_signal_to_the_step(slurm):
    job = submit(slurm, "step", "srun")
    once_ready(slurm, "step", job, f"scancel --signal=HUP {job}")
    assert stop_of("step", by="hangup")["evidence"]["signal"] == "SIGHUP"
    assert "stopped by SIGHUP" in Path("step.log").read_text()


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="there is no torch")
def test_a_signal_to_torchrun_blames_no_rank(slurm):
    Path("work.py").write_text(WORK)
    torchrun = "torchrun --master-addr 127.0.0.1 --nproc-per-node 2 work.py ranks"
    script = f"srun runvitals run -o ranks -- {torchrun}"
    job = slurm.shell(f"sbatch --parsable -c2 --mem=700M -o log --wrap '{script}'").strip()
    torchruns_pid = """$(grep -ohm1 '"pid":[0-9]*' ranks/*.jsonl | head -1 | cut -d: -f2)"""
    once_ready(slurm, "ranks", job, f"kill -TERM {torchruns_pid}")
    assert stop_of("ranks", by="unknown")["evidence"]["signal"] == "SIGTERM"
    assert [each for each in report("ranks")["findings"] if each["pids"]] == []
