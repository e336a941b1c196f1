"""Small models and data for the jobs. No frame of this file is on the stack at a fault."""

import ctypes
import subprocess
import time
from pathlib import Path

import torch
from torch import nn

WIDTH, CLASSES = 32, 4
QUIET_LIGHTNING = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
}


def mlp(hidden=256, outputs=CLASSES):
    return nn.Sequential(nn.Linear(WIDTH, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def batch(size=64):
    return torch.randn(size, WIDTH), torch.randint(CLASSES, (size,))


def train(model, steps=1):
    """Take steps of SGD, each of which keeps a core busy for about 30 ms."""
    for _ in range(steps):
        inputs, labels = batch()
        model.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
        compute()
    return loss.detach()


def compute(seconds=0.03):
    """Stand in for the arithmetic of a model of real size."""
    end, matrix = time.monotonic() + seconds, torch.ones(128, 128)
    while time.monotonic() < end:
        matrix @ matrix


def start_rank():
    torch.distributed.init_process_group("gloo")
    return torch.distributed.get_rank(), nn.parallel.DistributedDataParallel(mlp())


def bert():
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = BertConfig(vocab_size=100, num_hidden_layers=2, num_labels=CLASSES, **sizes)
    return BertForSequenceClassification(config)


def sentences(count):
    return [{"input_ids": torch.randint(100, (48,)), "labels": n % CLASSES} for n in range(count)]


def build_library(name, source):
    Path(f"{name}.c").write_text(source)
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", f"{name}.so", f"{name}.c"], check=True)
    return ctypes.CDLL(f"./{name}.so")
