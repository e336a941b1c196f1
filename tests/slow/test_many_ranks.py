"""Real launchers, and real collectives over gloo. Two "nodes" are two agents on this machine."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from support import RUNVITALS, cannot_start, cli, report
from support.training import TORCHRUN, example, train

pytestmark = pytest.mark.usefixtures("frameworks")

# It knows nothing of runvitals.
DDP = """
import os, time, torch

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
for step in range(80):
    {fault}
    model(torch.randn(4)).sum().backward()
torch.distributed.barrier()
os._exit(0)  # gloo's threads sometimes abort a Python that is shutting down
"""


@pytest.fixture
def two_nodes(start):
    def launch(fault):
        Path("train.py").write_text(DDP.format(fault=fault))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        torchrun = [*TORCHRUN[:3], "--nnodes=2", "--nproc-per-node=2", "--rdzv-id=trial"]
        torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        # Nodes have cores of their own. Sharing them, each would be the other's noisy neighbour.
        cores = sorted(os.sched_getaffinity(0))
        runs = [
            start(
                *("taskset", "--cpu-list", ",".join(map(str, cores[number::2] or cores))),
                *(RUNVITALS, "run", "--", *torchrun, f"--node-rank={number}", "train.py"),
                env=os.environ | {"RUNVITALS_NODE": node},
            )
            for number, node in enumerate("ab")
        ]
        for run in runs:
            assert "this is one node's view" in run.communicate(timeout=200)[1]
        summary = report(".runvitals/torchrun-trial")
        assert [(n["node"], n["ranks"]) for n in summary["nodes"]] == [("a", [0, 1]), ("b", [2, 3])]
        pids = {p["rank"]: p["pid"] for p in summary["processes"] if p["role"] == "rank"}
        return summary, pids

    return launch


@pytest.mark.parametrize("usual", [0, 0.06], ids=["the others only wait", "the others work"])
@pytest.mark.alone
def test_the_slow_rank_is_the_straggler(two_nodes, usual):
    summary, pids = two_nodes(f"time.sleep(0.3 if rank == 2 else {usual})")
    [finding] = summary["findings"]
    assert (finding["kind"], finding["severity"]) == ("straggler", "problem")
    assert (finding["node"], finding["pids"], finding["evidence"]["rank"]) == ("b", [pids[2]], 2)
    assert finding["evidence"]["lost_ratio"] == pytest.approx(1 - usual / 0.3, abs=0.2)
    assert f"Rank 2 (pid {pids[2]}) kept the other ranks waiting" in cli("report").stdout


@pytest.mark.parametrize(
    "delay",
    [
        "0.08",
        "0.08 + 8 * (rank == step == 0)",
        "12 * ((rank, step) == (0, 79))",
        "0.12 * (rank == step % 4)",
    ],
    ids=["alike", "one wait at the start", "one wait at the end", "slow by turns"],
)
@pytest.mark.alone
def test_no_straggler(two_nodes, delay):
    summary, _ = two_nodes(f"time.sleep(0.03 + {delay})")
    assert (summary["outcome"]["kind"], summary["findings"]) == ("ok", [])


@pytest.mark.alone
def test_the_killed_rank_died_first(two_nodes):
    summary, pids = two_nodes(
        "time.sleep(0.1), (rank, step) == (3, 70) and os.kill(os.getpid(), 9)"
    )
    [finding] = summary["findings"]
    assert (summary["outcome"]["kind"], summary["node"], finding["node"]) == ("failed", "b", "b")
    assert finding["summary"] == f"Rank 3 (pid {pids[3]}) died first, by SIGKILL"


def test_the_example_of_reduce():
    peak, _, _, rank = train(example("Many ranks"), ranks=2).stdout.split()
    assert (int(peak) > 50 << 20, rank in "01") == (True, True)


def test_reduce_with_unlike_keys_bad_values_and_a_subgroup():
    script = """
import json, torch, runvitals
from torch import distributed

distributed.init_process_group("gloo")
rank, group = distributed.get_rank(), distributed.new_group([1, 2])
stats = [
    {"a": 1, "job_memory_headroom_bytes": 9, "only": None},
    {"a": torch.tensor(5.0), "job_memory_headroom_bytes": 3, "only": 7, "text": "x"},
    object(),
][rank]
results = runvitals.reduce(stats), runvitals.reduce({"b": rank}, group)
json.dump(results, open(f"{rank}.json", "w"))
distributed.destroy_process_group()
"""
    train(script, ranks=3, warnings=1)
    results = [json.loads(Path(f"{rank}.json").read_text()) for rank in range(3)]
    whole = results[0][0]
    assert [each[0] for each in results] == [whole] * 3
    assert [whole[f"a/{name}"] for name in ("max", "min", "mean", "worst_rank")] == [5, 1, 3, 1]
    assert (whole["only/mean"], whole["job_memory_headroom_bytes/worst_rank"]) == (7, 1)
    assert len(whole) == 12
    assert [(each[1]["b/mean"], each[1]["b/worst_rank"]) for each in results] == [
        (0, 0),
        (1.5, 2),
        (1.5, 2),
    ]


def test_a_loop_enters_a_collective_only_if_asked_and_then_all_save_at_one_step():
    script = """
import os, time, torch, runvitals
from torch import distributed

distributed.init_process_group()
rank, saves = distributed.get_rank(), []
if rank == 1:
    os.environ["SLURM_MEM_PER_NODE"] = "1"
    alone = runvitals.monitor(export="tensorboard")
    alone.step(), alone.close()

def save():
    distributed.barrier()
    saves.append(step)

monitor = runvitals.monitor(save_on_low_memory=save)
for step in range(40):
    time.sleep(0.05)
    monitor.step()
open(f"{rank}.txt", "w").write(str(saves))
distributed.destroy_process_group()
"""
    train(script, ranks=2, warnings=1)
    saves = [json.loads(Path(f"{rank}.txt").read_text()) for rank in range(2)]
    assert (len(saves[0]), saves[0]) == (1, saves[1])
    assert os.listdir("runs") == ["runvitals-rank-1"]


@pytest.mark.parametrize("call", ["reduce({'a': 1})", "on_any_rank(False)"])
def test_a_job_whose_last_collective_is_ours_exits_cleanly(call):
    script = f"""
import os, sys, time, torch
from runvitals.injob.ranks import on_any_rank
from runvitals.injob.ranks import reduce

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
# As on a busy machine, gloo's threads come late to let go of a tensor, and then wait for the GIL.
core = min(os.sched_getaffinity(0))
for thread in map(int, os.listdir("/proc/self/task")):
    os.sched_setaffinity(thread, [core])
    if thread != os.getpid():
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
sys.setswitchinterval(5)
{call}
until = time.monotonic() + 0.1
while time.monotonic() < until:
    pass
"""
    assert "terminate called" not in train(script).stderr


@pytest.mark.alone
def test_open_mpi_ranks_meet_in_one_folder_and_the_one_that_failed_is_named(start):
    if not shutil.which("mpirun"):
        cannot_start("Open MPI is not installed")
    job = "import os, time; fails = os.environ['OMPI_COMM_WORLD_RANK'] == '1'; "
    job += "time.sleep(3 if fails else 60); exit(fails)"
    mpirun = ["mpirun", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "3"]
    mpirun += ["--allow-run-as-root"] * (os.geteuid() == 0)
    start(*mpirun, RUNVITALS, "run", "--", sys.executable, "-c", job).communicate(timeout=100)
    [folder] = Path(".runvitals").glob("mpi-*")
    summary = report(folder)
    assert ([node["ranks"] for node in summary["nodes"]], summary["rank"]) == ([[0, 1, 2]], 1)
    problems = [each["summary"] for each in summary["findings"] if each["severity"] == "problem"]
    assert [text.split(" (")[0] for text in problems] == ["Rank 1"]
