"""Busy jobs. Each repeats one seeded round until its stdin closes, and prints each result."""

import gc
import hashlib
import os
import queue
import select
import sys
import threading
import traceback
import warnings
import weakref


def is_over():
    return bool(select.select([0], [], [], 0)[0])


def tell(result):
    os.write(1, f"{hashlib.sha256(repr(result).encode()).hexdigest()}\n".encode())


class Node:
    def __init__(self, depth):
        self.itself, self.below = self, depth and Node(depth - 1)

    def __del__(self):
        if threading.get_ident() not in threading._active:  # as while one of ours starts, too
            *_, (outermost, _) = traceback.walk_stack(sys._getframe())
            if "runvitals/injob" in outermost.f_code.co_filename:
                tell("a finalizer ran on the probe's thread")


class Local:
    pass


def recurse(depth, seed):
    """Also gives a local, which must be gone by the time that it returns."""
    local = Local()
    if not depth:
        return sum(n * seed % 7 for n in range(20)), weakref.ref(local)
    try:
        raise ValueError(depth)
    except ValueError as error:
        value, inner = recurse(depth - 1, seed)
        return value + error.args[0] + (inner() is not None), weakref.ref(local)


def churn(seed, results):
    results.put([Node(10) and recurse(12, seed + n)[0] for n in range(300)])


def threads_gc_and_forks():
    sys.setswitchinterval(1e-5)
    gc.set_threshold(50)
    warnings.filterwarnings("ignore", ".* is multi-threaded")
    while True:
        results = queue.Queue()
        threads = [threading.Thread(target=churn, args=(seed, results)) for seed in range(3)]
        for thread in threads:
            thread.start()
        if (child := os.fork()) == 0:
            churn(3, own := queue.SimpleQueue())
            while gc.get_threshold()[0] != 50:  # it is raised only during an answer
                pass
            os._exit(sum(own.get()) % 100)
        status = os.waitpid(child, 0)[1]
        for thread in threads:
            thread.join()
        tell((sorted(results.queue), status, gc.isenabled()))
        if is_over():
            return


def train(wrap=lambda model: model, workers=0, seed=0):
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    model = wrap(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    torch.manual_seed(seed)
    data = torch.utils.data.TensorDataset(torch.randn(4096, 32), torch.randn(4096, 1))
    for inputs, targets in torch.utils.data.DataLoader(data, 32, True, num_workers=workers):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
    return [each.tolist() for each in model.parameters()]


def data_loader():
    while True:
        tell(train(workers=2))
        if is_over():
            return


def gloo_ranks():
    import torch

    torch.multiprocessing.start_processes(rank, [os.path.abspath("store")], 2, start_method="fork")


def rank(number, store):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=number, world_size=2)
    over = torch.zeros(1)
    while not over:
        tell(train(torch.nn.parallel.DistributedDataParallel, seed=number))
        over += is_over()
        dist.all_reduce(over)
    dist.destroy_process_group()


if __name__ == "__main__":
    print(os.environ.get("RUNVITALS_MARKS", ""), flush=True)
    globals()[sys.argv[1]]()
