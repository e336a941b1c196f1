"""At the first evaluation, every rank asks the DDP wrapper for a method of the model."""

import os

import tiny
import torch
import torch.distributed as dist
from truth import accept


class Classifier(torch.nn.Sequential):
    def predict(self, inputs):
        return self(inputs).argmax(1)


def evaluate(model):
    inputs, labels = tiny.batch()
    predictions = model.predict(inputs)  # fault: predict
    return (predictions == labels).float().mean()


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Classifier(*tiny.mlp()))
pids = [None] * dist.get_world_size()
dist.all_gather_object(pids, os.getpid())
accept("exception", "predict", *pids)
tiny.train(model, 80)
dist.barrier()
print(evaluate(model))
