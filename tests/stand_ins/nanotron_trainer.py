"""Plays `nanotron.trainer`. Its loop and logging are nanotron's own, out of NANOTRON_SOURCE.

The package cannot be imported without a GPU's libraries. All that those parts use is a mock.
"""

import ast
import builtins
import dataclasses
import os
import time
from pathlib import Path
from unittest.mock import MagicMock

import wandb

SOURCE = Path(os.environ["NANOTRON_SOURCE"]) / "nanotron"
STEPS = 4


class _Globals(dict):
    def __missing__(self, name):
        return getattr(builtins, name, None) or self.setdefault(name, MagicMock(name=name))


def _take(path, *names):
    found = [
        node for node in ast.walk(ast.parse(path.read_text())) if getattr(node, "name", 0) in names
    ]
    assert len(found) == len(names)
    annotations = ast.parse("from __future__ import annotations").body
    exec(compile(ast.Module([*annotations, *found], []), path, "exec"), _globals)


def _mock(**figures):
    mock = MagicMock()
    mock.configure_mock(**{name.replace("__", "."): value for name, value in figures.items()})
    return mock


_globals = _Globals(
    __name__=__name__,
    dataclass=dataclasses.dataclass,
    os=os,
    time=time,
    wandb=wandb,
    DistributedDataParallel=type,
    dist=_mock(get_rank__return_value=0),
    shutil=_mock(disk_usage__return_value=(3, 2, 1)),
    log_rank=lambda message, **_: print(message),
    nanotron_timer=_mock(return_value__elapsed=0.5),
    torch=_mock(
        profiler__profile=type,
        cuda__memory_allocated__return_value=1,
        cuda__max_memory_reserved__return_value=1,
    ),
)
IS_OLD = (SOURCE / "logging.py").exists()
_take(
    SOURCE / ("logging.py" if IS_OLD else "logging/base.py"),
    "human_format",
    "LogItem",
    "LoggerWriter",
)
_take(SOURCE / "trainer.py", "train", "train_step_logs")


class DistributedTrainer:
    train, train_step_logs = _globals["train"], _globals["train_step_logs"]
    logger_ranks = (0,)
    global_batch_size = sequence_length = consumed_train_samples = 8
    start_iteration_step = 0
    current_base_dl = object()

    def __init__(self, config_file):
        wandb.init()
        self.loggerwriter = _globals["LoggerWriter"](STEPS)
        self.config = _mock(
            tokens__train_steps=STEPS,
            tokens__sequence_length=8,
            global_batch_size_in_tokens=64,
            optimizer__clip_grad=None,
            logging__iteration_step_info_interval=1,
            checkpoints__checkpoint_interval=2,
            checkpoints__save_initial_state=False,
            checkpoints__save_final_state=False,
        )
        self.metadata = _mock(
            last_train_step=0, consumed_tokens_total=0, current_stage__sequence_length=8
        )
        self.model = _mock(get_flops_per_sec__return_value=(1.0, 1.0))
        self.parallel_context = _mock(tp_pg__size__return_value=1, world_pg__size__return_value=1)
        self.lr_scheduler = _mock(get_last_lr__return_value=[0.1])
        self.metrics_logging = _mock(log_level=0)

    def __getattr__(self, name):
        if name.startswith("_runvitals"):
            raise AttributeError(name)
        return MagicMock(name=name)

    def training_step(self, dataloader):
        time.sleep(0.5)
        return ([], _mock(item__return_value=2.5), None, None)[: 2 if IS_OLD else 4]

    def save_checkpoint(self):
        time.sleep(0.1)
