"""The right rank and line, from real torchrun and real DataLoaders."""

import subprocess
from pathlib import Path

import pytest

from support import report
from support.training import RECORDED, TORCHRUN, train

pytestmark = pytest.mark.usefixtures("frameworks")

RANKS = """
import datetime, time, torch
from torch import distributed

def label_of(name):
    return {{"cat": 0}}[name]

def prepare():
    time.sleep(200)

def train():
    distributed.barrier()
    if rank == 1:
        {fault}
    distributed.barrier(group)

distributed.init_process_group("gloo")
rank, group = distributed.get_rank(), distributed.new_group(timeout=datetime.timedelta(seconds=5))
try:
    train()
finally:
    distributed.destroy_process_group()
    del group
    time.sleep({cleanup})
"""


def verdict():
    summary = report()
    [finding] = [each for each in summary["findings"] if each["severity"] == "problem"]
    processes = {each["pid"]: each for each in summary["processes"]}
    ranks = [processes[pid].get("rank") for pid in finding["pids"]]
    return finding["kind"], ranks, finding["evidence"]["function"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("label_of('fox')", ("exception", [1], "label_of")),
        ("prepare()", ("stalled", [1], "prepare")),
    ],
    ids=["it is ended in its clean-up", "it is late for a collective"],
)
def test_the_rank_at_fault_is_not_the_first_to_exit(fault, expected):
    train(RANKS.format(fault=fault, cleanup="200 * (rank == 1)"), *RECORDED, ranks=2, code=1)
    assert verdict() == expected


def test_ranks_without_a_probe_are_read_from_stderr():
    Path("train.py").write_text(RANKS.format(fault="label_of('fox')", cleanup="200 * (rank == 0)"))
    command = [
        *RECORDED,
        "env",
        "-u",
        "RUNVITALS_MARKS",
        *TORCHRUN,
        "--nproc-per-node=2",
        "train.py",
    ]
    with open("log", "w") as log:
        subprocess.run(command, stderr=log, timeout=300)
    assert verdict() == ("exception", [1], "label_of")


def test_a_datasets_error_is_its_workers():
    script = """
import os, torch

def decode(index):
    if index == [2]:
        print(os.getpid(), flush=True)
        raise ValueError("truncated image")

list(torch.utils.data.DataLoader(range(9), num_workers=2, collate_fn=decode))
"""
    worker = int(train(script, *RECORDED, code=1).stdout)
    [finding] = report()["findings"]
    assert (finding["pids"], finding["evidence"]["line"]) == ([worker], 7)
