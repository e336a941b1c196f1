"""The real W&B offline, MLflow on a local store and behind a real server, and TensorBoard."""

import os
import shlex
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import pytest

import runvitals

from support import MIB, RUNVITALS, cli, records, report, wait_for, wait_for_samples, warnings_in
from support.dashboards import mlflow_runs, tensorboard_scalars, wandb_records, wandb_rows
from support.training import RECORDED, example, held_in_the_recording, marks, train

pytestmark = pytest.mark.usefixtures("frameworks")

HOLD = "import time; held = b'x' * (200 << 20); time.sleep(3)"


def recorded(metric):
    return runvitals.load("out").to_pandas()[metric].dropna().to_dict()


def scaled(values, factor):
    return pytest.approx({step: value * factor for step, value in values.items()})


def test_the_plain_loop_example():
    result = train(example("A plain loop"), *RECORDED)
    stats = eval(result.stdout)
    assert stats["job_memory_used_bytes"] > 50 * MIB
    assert 0 < stats["data_wait_ratio"] < 1
    assert marks("step")[-1] == 40


def test_the_example_of_a_loop_that_exports():
    train(example("From a loop"))
    assert [row["_step"] for row in wandb_rows(".")] == list(range(100))
    [(_, metrics)] = mlflow_runs()
    steps = list(metrics["system/job_memory_usage_megabytes"])
    assert (steps[0], steps[-1], len(steps) < 100) == (1, 100, True)
    assert list(tensorboard_scalars("runs")["runvitals/job.memory.used_bytes"]) == steps


@pytest.mark.alone
def test_a_loop_exports_what_the_recording_holds_and_leaves_the_users_steps_alone():
    script = """
import time, mlflow, wandb, runvitals
with wandb.init(settings={"x_disable_stats": True}) as run, mlflow.start_run():
    mlflow.log_metric("loss", 1, step=100)
    with runvitals.monitor(export="wandb, mlflow, tensorboard", interval=0) as monitor:
        for step in range(100, 140):
            run.log({"loss": 1}, step=step, commit=True)
            time.sleep(0.1)
            monitor.step(step)
    assert run.step == 140
"""
    train(script, *RECORDED)
    held, limit = held_in_the_recording()
    steps = list(range(100, 140))
    history = wandb_rows(".")
    assert [(row["_step"], row["loss"]) for row in history] == [(step, 1) for step in steps]
    board = tensorboard_scalars("runs")
    used = board["runvitals/job.memory.used_bytes"]
    assert (list(used), used[130]) == (steps, pytest.approx(held, rel=0.05))
    stats = dict(zip(steps, wandb_rows(".", "stats"), strict=True))
    assert {step: row["job.memory.usedMB"] for step, row in stats.items()} == scaled(used, 1 / MIB)
    assert stats[100]["job.memory.limitMB"] == limit / MIB
    [(_, metrics)] = mlflow_runs()
    assert metrics["system/job_memory_usage_megabytes"] == scaled(used, 1e-6)
    assert metrics["loss"] == {100: 1}


def test_each_reading_goes_to_the_run_that_it_was_taken_in():
    script = """
import mlflow, wandb, runvitals
wandb.init(mode="disabled")
with runvitals.monitor(export=["mlflow", "wandb"], interval=0) as monitor:
    for fold in range(3):
        with mlflow.start_run():
            for _ in range(100):
                monitor.step()
"""
    train(script)
    steps = sorted(sorted(metrics["system/process_num_threads"]) for _, metrics in mlflow_runs())
    assert steps == [list(range(first, first + 100)) for first in (1, 101, 201)]


def test_a_loop_starts_no_run_and_says_so():
    script = "import runvitals; runvitals.monitor(export=['wandb', 'mlflow']).step()"
    result = train(script, warnings=2)
    assert result.stderr.count("while no run is active") == 2
    assert os.listdir() == ["train.py"]


def test_the_example_exports_an_unchanged_job_sample_for_sample():
    Path("train.py").write_text(HOLD + "; raise SystemExit(3)")
    _, verb, *arguments, _, script = shlex.split(example("For an unchanged job"))
    result = cli(verb, "-o", "out", "--interval=0.25", *arguments, sys.executable, script)
    assert result.returncode == 3
    assert [line.split(":")[1].split()[0] for line in warnings_in(result.stderr)] == [
        "exporting"
    ] * 3
    assert [process["role"] for process in report()["processes"]] == ["main"]

    used, cores = recorded("job.memory.used_bytes"), recorded("job.cpu.used_cores")
    limit = report()["memory_limit_bytes"]
    assert max(used.values()) == pytest.approx(205 * MIB, rel=0.05)
    assert tensorboard_scalars("runs")["runvitals/job.memory.used_bytes"] == scaled(used, 1)

    [(run, metrics)] = mlflow_runs()
    assert (run.info.status, run.info.run_name.split()[0]) == ("FAILED", "train.py")
    assert metrics["system/job_memory_usage_megabytes"] == scaled(used, 1e-6)
    assert metrics["system/job_memory_usage_percentage"] == scaled(used, 100 / limit)
    assert metrics["system/job_cpu_usage_cores"] == scaled(cores, 1)
    assert "system/system_memory_usage_percentage" in metrics

    rows, key = wandb_rows("out"), "runvitals/job.memory.usedMB"
    assert {row["_step"]: row[key] for row in rows if key in row} == scaled(used, 1 / MIB)
    assert [row["_timestamp"] for row in rows] == [each["time"] for each in records(kind="sample")]
    assert [each.exit_code for each in wandb_records("out", "exit")] == [1]


def test_a_job_with_runs_of_its_own_keeps_them(monkeypatch):
    """Both make the SQLite store at once."""
    monkeypatch.setenv("WANDB_RUN_ID", "the-jobs")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "trial")
    script = """
import mlflow, wandb
with mlflow.start_run(run_name="the job's"), wandb.init():
    mlflow.log_metric("loss", 1), wandb.log({"loss": 1})
"""
    train(script, *RECORDED[:-1], "--export=wandb,mlflow", "--")
    assert Path("wandb/latest-run").resolve().name.endswith("the-jobs")
    assert next(wandb_records("out", "run")).run_id != "the-jobs"
    runs = {run.info.run_name: (run.info, metrics) for run, metrics in mlflow_runs()}
    theirs, metrics = runs.pop("the job's")
    [(ours, _)] = runs.values()
    assert (metrics, theirs.status) == ({"loss": {0: 1}}, "FINISHED")
    assert ours.experiment_id == theirs.experiment_id != "0"


def test_an_experiment_that_is_made_while_we_look_for_it_is_shared():
    script = """
import types, mlflow
from runvitals.export import mlflow as ours
client = mlflow.MlflowClient()
ours.time = types.SimpleNamespace(sleep=lambda _: print(client.create_experiment("trial")))
print(ours._experiment_id(client, "trial"))
"""
    theirs, ours = train(script).stdout.split()
    assert ours == theirs != "0"


def test_nodes_join_the_mlflow_run_that_the_variable_names(monkeypatch):
    script = "import mlflow; print(mlflow.MlflowClient().create_run('0').info.run_id)"
    monkeypatch.setenv("MLFLOW_RUN_ID", train(script).stdout.strip())
    monkeypatch.setenv("RUNVITALS_NODE", "gpu-07")
    train(HOLD, *RECORDED[:-1], "--export=mlflow", "--")
    [(run, metrics)] = mlflow_runs()
    used = metrics["system/gpu-07/job_memory_usage_megabytes"]
    assert (run.info.status, used) == ("RUNNING", scaled(recorded("job.memory.used_bytes"), 1e-6))


@pytest.fixture
def mlflow_server(start):
    """Starts one, always at the same address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def answers():
        try:
            return urllib.request.urlopen(f"{serve.uri}/health", timeout=5).status == 200
        except OSError:
            return False

    def serve():
        command = [RUNVITALS.with_name("mlflow"), "server", "--workers=1", f"--port={port}"]
        environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with open("server.log", "a") as log:
            server = start(*command, "--host=127.0.0.1", stdout=log, stderr=log, env=environment)
        wait_for(answers)
        return server

    serve.uri = f"http://127.0.0.1:{port}"
    return serve


def test_a_server_that_hangs_and_then_dies_costs_no_sample(mlflow_server, puppet, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # its own would hide the errors
    server = mlflow_server()
    job = puppet(*RECORDED[:-1], f"--export=mlflow:{mlflow_server.uri}", "--")
    wait_for(lambda: [metrics for _, metrics in mlflow_runs(mlflow_server.uri) if metrics])
    for fault in (signal.SIGSTOP, signal.SIGKILL):
        os.killpg(server.pid, fault)
        wait_for_samples(10)
        assert job("1 + 1") == 2
    mlflow_server()
    caught_up = len(records(kind="sample"))
    key = "system/job_memory_usage_megabytes"
    wait_for(lambda: len(mlflow_runs(mlflow_server.uri)[0][1][key]) >= caught_up)
    [warning] = warnings_in(job.finish())
    assert "cannot write to MLflow" in warning
    [(run, metrics)] = mlflow_runs(mlflow_server.uri)
    assert run.info.status == "FINISHED"
    assert metrics[key] == scaled(recorded("job.memory.used_bytes"), 1e-6)


def test_run_ends_though_the_server_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = train(HOLD, *RECORDED[:-1], f"--export=mlflow:{uri}", "--", warnings=1)
    assert "MLflow does not answer" in result.stderr
    assert report()["outcome"] == {"kind": "ok", "exit_code": 0}
