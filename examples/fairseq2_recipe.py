"""A tiny fairseq2 recipe on the CPU, for 0.6 to 0.8. It knows nothing of runvitals."""

# ruff: noqa: RUF009 (`section` gives a `field`)
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import fairseq2
import torch
from fairseq2.datasets import DataReader, SequenceBatch
from fairseq2.recipe import base, config

IS_OLD = fairseq2.__version__.startswith(("0.5", "0.6", "0.7"))
if IS_OLD:
    from fairseq2.recipe.run import train as run
else:
    from fairseq2.recipe.run import run
try:
    from fairseq2.trainer import TrainUnit
except ImportError:
    from fairseq2.recipe.trainer import TrainUnit

SIZES = {
    "model_dim": 32,
    "vocab_size": 64,
    "num_layers": 1,
    "num_attn_heads": 2,
    "num_key_value_heads": 2,
    "ffn_inner_dim": 64,
    "max_seq_len": 16,
    "pad_idx": None,
}


def section(kind, **settings):
    return field(default_factory=lambda: kind(**settings))


@dataclass
class Config:
    model: config.ModelSection = section(
        config.ModelSection, family="llama", arch="llama3_8b", config_overrides=SIZES
    )
    gang: config.GangSection = section(config.GangSection)
    trainer: config.TrainerSection = section(
        config.TrainerSection, mixed_precision=config.MixedPrecisionConfig(mode="off")
    )
    optimizer: config.OptimizerSection = section(config.OptimizerSection)
    lr_scheduler: config.LRSchedulerSection = section(config.LRSchedulerSection)
    regime: config.RegimeSection = section(
        config.RegimeSection, num_steps=6, publish_metrics_every_n_steps=2
    )
    common: config.CommonSection = section(config.CommonSection)


class Reader(DataReader):
    num_accumulate = 1

    def __iter__(self):
        return self

    def __next__(self):
        time.sleep(0.5)  # as if it read something
        return [SequenceBatch(torch.randint(64, (2, 8)), None)]

    def reset(self):
        pass

    def state_dict(self):
        return {}

    def load_state_dict(self, state_dict):
        pass


class Unit(TrainUnit):
    def __init__(self, model):
        self._model = model

    @property
    def model(self):
        return self._model

    def prepare_metric_bag(self, metric_bag):
        pass

    def process_batch(self, batch, metric_bag):
        forward = self._model.module if IS_OLD else self._model
        return forward(*batch.as_input()).square().mean(), None


class Recipe(base.TrainRecipe if IS_OLD else base.Recipe):
    config_kls = Config

    def create_task(self, context):
        model = context.model if IS_OLD else context.get_data_parallel_model()
        return context.create_trainer(Unit(model), Reader())

    create_trainer = create_task


def train(recipe, folder):
    run(recipe, Config(), Path(folder))


if __name__ == "__main__":
    train(Recipe(), sys.argv[1])
