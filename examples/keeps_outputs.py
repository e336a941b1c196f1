"""A trainer that keeps each step's output for a metric at the end: 1 MiB a step, for 30 seconds.

It has detached them, so the usual advice about `.item()` would not help.
"""

import time

import torch

import runvitals


class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(64, 1024)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.outputs = []

    def fit(self, steps):
        for step in range(1, steps + 1):
            output = self.model(torch.randn(256, 64))
            self.optimizer.zero_grad()
            output.square().mean().backward()
            self.optimizer.step()
            self.outputs.append(output.detach())
            runvitals.mark(step=step)
            time.sleep(0.1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    Trainer().fit(steps=300)
