"""Steps stop while torch.compile waits for the C++ compiler, with nothing in its cache."""

import os
import time

os.environ["TMPDIR"] = os.getcwd()  # where its caches go

import tiny
import torch

model = tiny.mlp()
tiny.train(model, 200)
began = time.monotonic()
layer = torch.nn.TransformerEncoderLayer(tiny.WIDTH, 2, 64)
compiled = torch.compile(torch.nn.Sequential(layer, model))
tiny.train(compiled)
print(f"compiled in {time.monotonic() - began:.0f} s")
tiny.train(compiled, 100)
