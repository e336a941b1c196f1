"""A sample's file is gone, and the rank that drew it retries in silence while the others wait."""

import time
from pathlib import Path

import tiny
from transformers import Trainer, TrainingArguments
from truth import accept


def read(path):
    while True:
        try:
            return path.read_bytes()
        except OSError:
            time.sleep(5)  # fault: retry


class Corpus(list):
    def __getitem__(self, index):
        if index == 1930:
            accept("stalled", "retry")
            read(Path("samples/1930.bin"))
        return super().__getitem__(index)


arguments = TrainingArguments(
    "out", use_cpu=True, ddp_backend="gloo", report_to=[], train_sampling_strategy="sequential"
)
Trainer(tiny.bert(), arguments, train_dataset=Corpus(tiny.sentences(3000))).train()
