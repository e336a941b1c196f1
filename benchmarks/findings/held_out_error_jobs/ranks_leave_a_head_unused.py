"""After the warm-up the loss drops its auxiliary head, and DDP objects at the next forward."""

import os

import tiny
import torch
import torch.distributed as dist
from truth import accept


class TwoHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.auxiliary = tiny.mlp(), tiny.mlp()

    def forward(self, inputs):
        return self.main(inputs), self.auxiliary(inputs)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(TwoHeads())
pids = [None] * dist.get_world_size()
dist.all_gather_object(pids, os.getpid())
accept("exception", "forward", *pids)
for step in range(200):
    main, auxiliary = model(tiny.batch()[0])  # fault: forward
    loss = main.square().mean() + (auxiliary.square().mean() if step < 80 else 0)
    loss.backward()
    tiny.compute()
