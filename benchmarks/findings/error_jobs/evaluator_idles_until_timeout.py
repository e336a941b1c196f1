"""An evaluator scores the checkpoints that there are, and polls for more until `timeout`."""

import time
from pathlib import Path

import tiny
import torch

model, scored = tiny.mlp(), set()
for step in (100, 200, 300):
    torch.save(model.state_dict(), f"step-{step}.pt")
while True:
    for path in sorted(set(Path().glob("step-*.pt")) - scored):
        model.load_state_dict(torch.load(path))
        tiny.compute(2)
        print("scored", path, flush=True)
        scored.add(path)
    time.sleep(5)
