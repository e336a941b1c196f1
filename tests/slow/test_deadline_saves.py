"""A checkpoint before the deadline, by real trainers on two ranks."""

from pathlib import Path

import pytest

from support import records
from support.squeue import Squeue
from support.trainers import LIGHTNING, TRANSFORMERS
from support.training import RECORDED, train

pytestmark = pytest.mark.usefixtures("frameworks")

ONLY_RANK_1_KNOWS = """
import os, time
if os.environ.get("LOCAL_RANK") == "1":
    os.environ["SLURM_JOB_END_TIME"] = str(int(time.time()) + 600)
"""
PLAIN = """
import threading, torch, runvitals
def save():
    torch.distributed.barrier()
    with open("saves", "a") as file:
        print(step, file=file)
monitor = runvitals.monitor(save_before_deadline=save, deadline_margin=900)
torch.distributed.init_process_group("gloo")
for step in range(1, 6):
    monitor.step()
    for thread in threading.enumerate():
        if thread.name == "runvitals-squeue":
            thread.join()
torch.distributed.destroy_process_group()
"""


def totals():
    return {each.get("total") for each in records(kind="step")}


def test_lightnings_ranks_save_once_and_mark_the_total():
    script = """
callback = RunvitalsCallback(save_before_deadline=True, deadline_margin=900)
fit(callback, devices=2, strategy="ddp", accumulate_grad_batches=3)
"""
    result = train(ONLY_RANK_1_KNOWS + LIGHTNING + script, *RECORDED, warnings=1)
    [saved] = Path().rglob("deadline.ckpt")
    assert f"the time limit is near; saving a checkpoint to {saved.absolute()}" in result.stderr
    assert totals() == {records(kind="step")[-1]["step"]} == {8}


def test_a_run_that_may_stop_early_has_no_total():
    lightning = """
Model.configure_callbacks = lambda _: L.pytorch.callbacks.EarlyStopping("loss")
fit(limit_train_batches=2, logger=False)
"""
    transformers = """
from transformers import EarlyStoppingCallback
every = {"eval_strategy": "epoch", "metric_for_best_model": "loss", "save_strategy": "no"}
trainer = build(max_steps=2, report_to=[], **every)
trainer.add_callback(EarlyStoppingCallback())
trainer.train()
"""
    train(LIGHTNING + lightning + TRANSFORMERS + transformers, *RECORDED)
    assert totals() == {None}


def test_transformers_ranks_save_once_and_mark_the_total():
    script = """
callback = RunvitalsCallback(save_before_deadline=True, deadline_margin=900)
build(callback, max_steps=5, save_strategy="no", report_to=[], disable_tqdm=True).train()
"""
    train(ONLY_RANK_1_KNOWS + TRANSFORMERS + script, *RECORDED, ranks=2, warnings=1)
    [saved] = Path("model").glob("checkpoint-*")
    names = {path.name for path in saved.iterdir()}
    assert {"model.safetensors", "rng_state_0.pth", "rng_state_1.pth"} <= names
    assert totals() == {5}


def test_all_ranks_save_when_only_the_first_has_asked_slurm(monkeypatch):
    (squeue := Squeue(monkeypatch)).says("10:00", "1:00:00")
    train(PLAIN, ranks=2, warnings=1)
    assert (Path("saves").read_text().split(), len(squeue.calls)) == (["2", "2"], 1)


def test_an_extension_overrules_the_other_ranks_variables(monkeypatch):
    Squeue(monkeypatch).says("5:00:00", "6:00:00")
    # Rank 1's clock comes near the old deadline only after rank 0 has had its answer.
    script = """
import os, time
if os.environ["RANK"] == "1":
    os.environ["SLURM_JOB_END_TIME"] = str(int(time.time()) + 2000)
    time.time = lambda real=time.time: real() + 1500 * (globals().get("step", 0) > 1)
"""
    train(script + PLAIN, ranks=2)
    assert not Path("saves").exists()
