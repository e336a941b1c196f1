"""The parent has used OpenMP's threads, so its forked workers wait for threads that they lack."""

import multiprocessing

import tiny
import torch
from truth import accept


def evaluate(images):
    brightness = images.sum()  # fault: sum
    print(brightness)


if __name__ == "__main__":
    tiny.train(tiny.mlp(), 200)
    torch.set_num_threads(2)
    images = torch.rand(256, 3, 64, 64) * 255
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=evaluate, args=(half,)) for half in images.chunk(2)]
    for worker in workers:
        worker.start()
    accept("stalled", "sum", *(worker.pid for worker in workers))
    for worker in workers:
        worker.join()
