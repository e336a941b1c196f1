"""Train a tiny model behind a slow __getitem__, and print the share of time spent waiting.

Two workers deliver a batch every 80 ms and a step takes 20 ms, so the trainer waits about
75% of the time. The step sleeps, as a host does while an accelerator works.
With --control, __getitem__ is fast and the trainer hardly waits.
"""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Slow(Dataset):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        if self.delay:
            time.sleep(self.delay)
        return torch.randn(16)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--seconds", type=float, default=16)
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    data = Slow(0 if args.control else 0.01)
    loader = DataLoader(data, 16, num_workers=2, multiprocessing_context="fork")
    waited = 0.0
    start = asked = time.monotonic()
    step = 0
    for x in loader:
        step += 1
        waited += time.monotonic() - asked
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.02)
        asked = time.monotonic()
        if asked - start > args.seconds:
            break
    print(f"steps={step} loss={loss.item():.3f} waiting={waited / (asked - start):.0%}")


if __name__ == "__main__":
    main()
