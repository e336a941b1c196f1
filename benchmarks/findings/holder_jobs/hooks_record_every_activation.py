"""Hooks that were added to look at one batch stay on, and record into a closure's dict."""

import collections
import os

import tiny
import torch
from kit import blame, paced


def watch_layers(model):
    activations = collections.defaultdict(list)

    def recorder(name):
        return lambda module, inputs, output: activations[name].append(output.detach())

    for name, layer in model.named_children():
        layer.register_forward_hook(recorder(name))


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in paced():
        inputs, labels = tiny.batch()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()


blame(os.getpid())
network = tiny.mlp(2048)
watch_layers(network)
train(network)
