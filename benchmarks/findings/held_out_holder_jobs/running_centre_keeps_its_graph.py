"""A buffer holds a moving average of the teacher's outputs, and is updated without no_grad."""

import os

import tiny
import torch
from kit import blame, paced


class SelfDistillation(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = tiny.mlp(), tiny.mlp(3072)
        self.register_buffer("centre", torch.zeros(tiny.CLASSES))

    def forward(self, inputs):
        taught = self.teacher(inputs)
        self.centre = 0.9 * self.centre + 0.1 * taught.mean(0)
        return torch.nn.functional.mse_loss(self.student(inputs), (taught - self.centre).detach())


def train(model):
    optimizer, losses = torch.optim.SGD(model.student.parameters(), 0.01), []
    for _ in paced():
        optimizer.zero_grad()
        loss = model(tiny.batch(128)[0])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())


blame(os.getpid())
train(SelfDistillation())
