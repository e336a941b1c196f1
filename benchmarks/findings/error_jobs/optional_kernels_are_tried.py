"""Helpers try what the machine can do, and die of unhandled errors. The job does without."""

import multiprocessing
import subprocess
import sys

import tiny
import torch


def try_gpu():
    torch.zeros(1, device="cuda:99")


if __name__ == "__main__":
    fused = subprocess.run([sys.executable, "-c", "import fused_kernels_of_ours"])
    gpu = multiprocessing.get_context("spawn").Process(target=try_gpu)
    gpu.start()
    gpu.join()
    assert fused.returncode == gpu.exitcode == 1
    print("no fused kernels and no GPU: training on the CPU")
    tiny.train(tiny.mlp(), 250)
