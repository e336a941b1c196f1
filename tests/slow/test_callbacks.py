"""Lightning's and Transformers' real trainers and loggers."""

import csv
import json
import os
from pathlib import Path

import pytest

from support import PROJECT, report, warnings_in
from support.dashboards import mlflow_runs, tensorboard_scalars, wandb_rows
from support.trainers import LIGHTNING, TRANSFORMERS
from support.training import RECORDED, example, held_in_the_recording, marks, train

pytestmark = pytest.mark.usefixtures("frameworks")

USED, LIMIT = "runvitals/job_memory_used_bytes", "runvitals/job_memory_limit_bytes"
ONLY_RANK_1_IS_SHORT = """
import os
if os.environ.get("LOCAL_RANK") == "1":
    os.environ["SLURM_MEM_PER_NODE"] = "1"
"""
SPIKE = "len(b'x' * (2 << 30))\n"
PEAK = "\nprint('peak', open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def assert_all_agree_with_the_recording(steps, *stores):
    """Each store has the totals and the limits, by step."""
    held, limit = held_in_the_recording()
    for used, limits in stores:
        assert list(used) == steps
        assert used == pytest.approx(stores[0][0])
        assert used[steps[-2]] == pytest.approx(held, rel=0.05)
        assert limits == pytest.approx(dict.fromkeys(steps, limit))


def by_step(rows, step, *keys):
    return [{int(row[step]): float(row[key]) for row in rows if row.get(key)} for key in keys]


def test_the_lightning_example():
    train(example("Lightning"))
    assert list(tensorboard_scalars("lightning_logs")[USED]) == [49, 99]


@pytest.mark.alone
def test_lightnings_loggers_get_what_the_recording_holds():
    script = """
stores = [loggers.CSVLogger("csv"), loggers.TensorBoardLogger("board"), loggers.WandbLogger()]
fit(logger=[*stores, loggers.MLFlowLogger(tracking_uri="sqlite:///mlflow.db")])
"""
    train(LIGHTNING + script, *RECORDED)
    rows = list(csv.DictReader(next(Path("csv").rglob("metrics.csv")).read_text().splitlines()))
    board, [(_, mlflow)] = tensorboard_scalars("board"), mlflow_runs()
    assert_all_agree_with_the_recording(
        list(range(4, 40, 5)),
        by_step(rows, "step", USED, LIMIT),
        by_step(wandb_rows("."), "trainer/global_step", USED, LIMIT),
        *([store[USED], store[LIMIT]] for store in (board, mlflow)),
    )
    assert [row["_step"] for row in wandb_rows(".") if "loss" in row] == list(range(8))
    assert marks("step")[-1] == 40
    epoch = ["train", "validate", "train", "checkpoint"]
    assert marks("phase") == [*epoch, *epoch, ""]


def test_lightning_marks_optimizer_steps_and_the_phase_that_failed():
    script = "fit(accumulate_grad_batches=4, logger=False)"
    train(LIGHTNING + script, *RECORDED, code=1, env=os.environ | {"FAIL_AT": "3"})
    assert (marks("step"), report()["step"], report()["phase"]) == ([1, 2, 3], 3, "train")


def test_a_lightning_logger_that_raises_or_hangs_stays_out_of_the_loop():
    script = """
import threading
class Broken(loggers.Logger):
    name = version = "broken"
    log_hyperparams = print
    def __init__(self, fault):
        self.fault = fault
    def log_metrics(self, metrics, step):
        self.fault()
broken = [Broken(lambda: 1 / 0), Broken(threading.Event().wait)]
print("reached", fit(logger=[*broken, loggers.CSVLogger("csv")], max_epochs=1).global_step)
"""
    result = train(LIGHTNING + script, warnings=3, env=os.environ | {"LOGS_NOTHING": "1"})
    assert "reached 20" in result.stdout
    assert "ZeroDivisionError" in warnings_in(result.stderr)[0]
    assert result.stderr.count("4 readings did not reach Broken") == 2
    assert len(next(Path("csv").rglob("metrics.csv")).read_text().splitlines()) == 5


def test_lightning_under_its_other_name():
    script = LIGHTNING.replace("import lightning as", "import pytorch_lightning as")
    train(script.replace("lightning.pytorch", "pytorch_lightning") + "fit(max_epochs=1)")
    assert len(tensorboard_scalars("lightning_logs")[USED]) == 4


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_lightnings_ranks_all_save_when_one_is_short_and_each_is_known(strategy):
    script = f"""
class Short(Model):
    def setup(self, stage):
        if self.global_rank == 1:
            os.environ["SLURM_MEM_PER_NODE"] = "1"
Model = Short
if __name__ == "__main__":
    fit(RunvitalsCallback(save_on_low_memory=True), devices=2, strategy={strategy!r}, max_epochs=3)
"""
    result = train(LIGHTNING + script, *RECORDED, warnings=1)
    assert "memory is running low" in result.stderr
    [saved] = Path().rglob("low-memory.ckpt")
    assert len(list(saved.parent.iterdir())) == 2  # beside the trainer's own
    assert (report()["nodes"][0]["ranks"], report()["step"]) == ([0, 1], 30)
    assert len(tensorboard_scalars("lightning_logs")[USED]) == 6


def test_a_lightning_subclass_is_copied_saves_into_a_folder_and_leaves_no_phase():
    script = """
import copy
class Own(RunvitalsCallback):
    def __init__(self, note):
        super().__init__(save_on_low_memory="rescued/")
        self.note = note
os.environ["SLURM_MEM_PER_NODE"] = "1"
fit(callback := Own("kept"), max_epochs=1).save_checkpoint("last.ckpt")
assert copy.deepcopy(callback).note == "kept"
"""
    result = train(LIGHTNING + script, *RECORDED, warnings=1)
    assert ("to rescued/low-memory.ckpt" in result.stderr, marks("phase")[-1]) == (True, "")
    assert os.listdir("rescued") == ["low-memory.ckpt"]


def test_the_transformers_example():
    result = train(example("Transformers"))
    assert USED in result.stdout
    assert list(tensorboard_scalars(".")[f"train/{USED}"]) == [10, 20]


@pytest.mark.alone
def test_transformers_loggers_get_what_the_recording_holds():
    script = """
every = dict.fromkeys(["eval_steps", "save_steps"], 20)
trainer = build(report_to=["tensorboard", "wandb", "mlflow"], eval_strategy="steps", **every)
returned = trainer.train().metrics
assert not [key for key in returned if "runvitals" in key], returned
"""
    train(TRANSFORMERS + script, *RECORDED)
    history = json.loads(Path("model/checkpoint-40/trainer_state.json").read_text())["log_history"]
    board, [(_, mlflow)] = tensorboard_scalars("."), mlflow_runs()
    assert_all_agree_with_the_recording(
        [10, 20, 30, 40],
        by_step(history, "step", USED, LIMIT),
        by_step(wandb_rows("."), "train/global_step", f"train/{USED}", f"train/{LIMIT}"),
        [board[f"train/{USED}"], board[f"train/{LIMIT}"]],
        [mlflow[USED], mlflow[LIMIT]],
    )
    assert not [key for row in history if "eval_loss" in row for key in row if "runvitals" in key]
    assert marks("step")[-1] == 40
    assert marks("phase") == [*["train", "validate", "checkpoint"] * 2, "train", ""]


def test_transformers_callback_does_not_keep_the_model_alive():
    script = """
import gc, weakref
for _ in range(2):  # the first time, imports leave cycles of their own
    trainer = build(max_steps=1, report_to=[], save_strategy="no")
    gc.collect(), gc.disable()
    trainer.train()
    model = weakref.ref(trainer.model)
    del trainer
assert model() is None
"""
    train(TRANSFORMERS + script)


def test_transformers_ranks_all_save_when_one_is_short():
    script = """
callback = RunvitalsCallback(save_on_low_memory=True)
build(callback, max_steps=10, save_strategy="no", report_to=[], disable_tqdm=True).train()
"""
    train(ONLY_RANK_1_IS_SHORT + TRANSFORMERS + script, ranks=2, warnings=1)
    [saved] = Path("model").glob("checkpoint-*")
    names = {path.name for path in saved.iterdir()}
    assert {"model.safetensors", "rng_state_0.pth", "rng_state_1.pth"} <= names


@pytest.mark.parametrize(
    ("name", "start", "training", "saved"),
    [
        ("lightning", LIGHTNING, "fit(old, max_epochs=1)", "low.ckpt"),
        (
            "transformers",
            TRANSFORMERS,
            "build(old, max_steps=10, save_strategy='no', report_to=[]).train()",
            "model/checkpoint-*",
        ),
    ],
    ids=["lightning", "transformers"],
)
def test_a_callback_that_the_first_release_pickled_keeps_its_settings(name, start, training, saved):
    path = PROJECT / "tests" / "fixtures" / "released" / "pickles" / f"{name}.pickle"
    script = f"""
import copy, pickle
class Unready(RunvitalsCallback):  # it has neither the old attributes nor today's
    def __init__(self):
        self.note = "kept"
assert copy.deepcopy(Unready()).note == "kept"
old = pickle.load(open({str(path)!r}, "rb"))
{training}
"""
    result = train(start + script, warnings=1, env=os.environ | {"SLURM_MEM_PER_NODE": "1"})
    assert "memory is running low" in result.stderr
    assert len(list(Path().glob(saved))) == 1


@pytest.mark.parametrize(
    "script",
    [
        LIGHTNING + SPIKE + "fit(RunvitalsCallback(reset_peaks=asked), max_epochs=1)",
        TRANSFORMERS + SPIKE + "build(RunvitalsCallback(reset_peaks=asked), max_steps=10).train()",
    ],
    ids=["lightning", "transformers"],
)
def test_the_kernels_peak_is_cleared_only_on_request(script):
    before, _, training = script.rpartition("\n")
    twice = "".join(f"\nasked = {asked}\n{training}{PEAK}" for asked in (False, True))
    peaks = train(before + twice).stdout.split("\npeak ")[1:]
    assert [int(peak.split()[0]) > 2 << 20 for peak in peaks] == [True, False]
