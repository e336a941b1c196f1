"""Train a tiny model and keep --mib-per-step MiB in the main process at every step.

--control sawtooth frees everything every 50 steps; --control plateau keeps the last 50.
"""

import argparse
import collections
import time

import torch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--control", choices=["sawtooth", "plateau"])
    parser.add_argument("--mib-per-step", type=float, default=2)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--step-seconds", type=float, default=0.05)
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    kept = collections.deque(maxlen=50 if args.control == "plateau" else None)
    start = time.monotonic()
    for step in range(1, args.steps + 1):
        x = torch.randn(64, 16)
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        kept.append(b"x" * int(args.mib_per_step * 2**20))
        if args.control == "sawtooth" and step % 50 == 0:
            kept.clear()
        time.sleep(max(0, start + step * args.step_seconds - time.monotonic()))
    print(f"steps={step} loss={loss.item():.3f} kept_mib={len(kept) * args.mib_per_step:g}")


if __name__ == "__main__":
    main()
