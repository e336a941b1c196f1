"""What a callback that logs every step adds to a step, in real trainers with 4 workers.

The time is taken around the callback's own hooks, so it includes the loggers that it calls. It
runs itself under `runvitals run`, so that marks are really sent.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import DeviceStatsMonitor
from lightning.pytorch.loggers import CSVLogger

import runvitals
from runvitals.integrations import lightning as for_lightning
from runvitals.integrations import transformers as for_transformers

WORKERS = 4
PACES = [("quick steps", 0, 1500), ("50 ms steps", 0.05, 200)]


class Stopwatch:
    def __init__(self):
        self.step, self.seconds = 0, defaultdict(float)

    def around(self, callback, *hooks):
        for name in hooks:
            setattr(callback, name, self._timed(getattr(callback, name)))
        return callback

    def _timed(self, hook):
        def call(*arguments, **options):
            since = time.perf_counter()
            result = hook(*arguments, **options)
            self.seconds[self.step] += time.perf_counter() - since
            return result

        return call

    def __str__(self):
        micros = [seconds * 1e6 for step, seconds in self.seconds.items() if step > 5]
        return f"{statistics.mean(micros):5.0f} us mean, {statistics.median(micros):5.0f} us median"


def loader(steps):
    return torch.utils.data.DataLoader(torch.randn(steps, 8), num_workers=WORKERS)


def in_lightning(callback, pause, steps):
    watch = Stopwatch()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def training_step(self, batch):
            watch.step += 1
            time.sleep(pause)
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    lightning.Trainer(
        max_epochs=1,
        log_every_n_steps=1,
        logger=CSVLogger("."),
        callbacks=[watch.around(callback, "on_train_batch_start", "on_train_batch_end")],
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Model(), loader(steps))
    return watch


def in_transformers(pause, steps):
    watch = Stopwatch()

    class Model(torch.nn.Linear):
        def forward(self, row):
            watch.step += 1
            time.sleep(pause)
            return {"loss": super().forward(row).sum()}

    callback = watch.around(
        for_transformers.RunvitalsCallback(), "on_step_begin", "on_step_end", "on_log"
    )
    arguments = transformers.TrainingArguments(
        ".", max_steps=steps, logging_steps=1, dataloader_num_workers=WORKERS, disable_tqdm=True
    )
    data = [{"row": row} for row in torch.randn(8 * steps, 8)]
    trainer = transformers.Trainer(Model(8, 1), arguments, train_dataset=data, callbacks=[callback])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return watch


def in_a_plain_loop(pause, steps):
    watch = Stopwatch()
    with watch.around(runvitals.monitor(export="tensorboard"), "step") as monitor:
        for _ in monitor.loader(loader(steps)):
            watch.step += 1
            time.sleep(pause)
            monitor.step()
    return watch


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    for title, *pace in PACES:
        print(title)
        print(f"  Lightning, ours     {in_lightning(for_lightning.RunvitalsCallback(), *pace)}")
        print(f"  DeviceStatsMonitor  {in_lightning(DeviceStatsMonitor(), *pace)}")
        print(f"  Transformers, ours  {in_transformers(*pace)}")
        print(f"  monitor().step()    {in_a_plain_loop(*pace)}")


if __name__ == "__main__":
    if "RUNVITALS_MARKS" in os.environ:
        main()
    else:
        import subprocess

        with tempfile.TemporaryDirectory() as folder:
            run = [sys.executable, "-m", "runvitals", "run", "--quiet", "--"]
            subprocess.run(
                [*run, sys.executable, os.path.abspath(__file__)], cwd=folder, check=True
            )
