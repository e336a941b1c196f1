"""The jobs that the rules were tuned on."""

import collections
import gc
import itertools
import math
import mmap
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time

import psutil
from kit import MIB, blame, block, during, faulty, healthy, main, steps

import runvitals

FORK, SPAWN = map(multiprocessing.get_context, ("fork", "spawn"))


class Rows:
    def __init__(self, delay=0.0, keep_mib=0.0, rows=None):
        self.delay, self.keep_mib, self.rows, self.kept = delay, keep_mib, rows, []

    def __len__(self):
        return len(self.rows) if self.rows else 10**6

    def __getitem__(self, index):
        time.sleep(self.delay)
        if self.keep_mib:
            self.kept.append(block(self.keep_mib))
        return float(len(self.rows[index]) if self.rows else index)


def loader(rows, workers, context="fork", batch=8, **options):
    import torch

    torch.set_num_threads(1)
    options |= {"num_workers": workers, "multiprocessing_context": context}
    return torch.utils.data.DataLoader(rows, batch, **options)


def children():
    return [child.pid for child in multiprocessing.active_children()]


def leak(seconds, mib_per_step, step_seconds=0.05):
    kept = []
    for _ in steps(seconds, step_seconds):
        kept.append(block(mib_per_step))


def idle(seconds=60):
    for _ in steps(seconds):
        sum(range(2000))


def started(context, target, *arguments, count=1):
    workers = [context.Process(target=target, args=arguments, daemon=True) for _ in range(count)]
    for worker in workers:
        worker.start()
    return workers


@faulty("memory_growth")
def fast_leak():
    blame(os.getpid(), rate=30 * MIB)
    leak(15, 1.5)


@faulty("memory_growth")
def slow_leak_beside_a_large_model():
    _model = block(400)
    blame(os.getpid(), rate=2 * MIB)
    leak(25, 0.1)


@faulty("memory_growth")
def leak_under_a_sawtooth():
    blame(os.getpid(), rate=5 * MIB)
    kept, epoch = [], []
    for step in steps(30):
        kept.append(block(0.25))
        epoch.append(block(4))
        if step % 46 == 0:
            epoch.clear()


@faulty("memory_growth")
def leak_under_noise():
    blame(os.getpid(), rate=10 * MIB)
    kept, noise = [], random.Random(1)
    for _ in steps(24, 0.1):
        kept.append(block(1))
        _batch = block(noise.uniform(1, 60))


@faulty("memory_growth")
def leak_in_one_spawned_worker():
    started(SPAWN, idle, count=2)
    [leaker] = started(SPAWN, leak, 18, 0.6)
    blame(leaker.pid, rate=12 * MIB)
    leaker.join()


@faulty("memory_growth")
def leak_in_every_loader_worker():
    batches = iter(loader(Rows(keep_mib=0.125), 3))
    blame(*children(), rate=20 * MIB)
    for _ in steps(18):
        next(batches)


@faulty("memory_growth")
def losses_kept_with_their_graph():
    import torch

    torch.set_num_threads(1)
    weights, losses = torch.ones(2**18, requires_grad=True), []
    for step in steps(16):
        losses.append((weights * torch.ones(2**18)).dot(weights.detach()))
        runvitals.mark(step=step)
        if step == 40:  # what a step keeps is up to torch and malloc, so it is measured
            before = psutil.Process().memory_info().rss
    blame(os.getpid(), rate=(psutil.Process().memory_info().rss - before) / 14)


@faulty("memory_growth")
def files_left_in_shared_memory():
    blame(rate=10 * MIB)
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        for _ in steps(16):
            file.write(block(0.5))


def read_all(rows, seconds):
    for step in steps(seconds):
        share = len(rows) // round(seconds / 0.05)
        sum(map(len, rows[(step - 1) * share : step * share]))
    time.sleep(60)


@faulty("copy_on_write")
def forked_workers_read_strings():
    rows = [str(n).zfill(200) for n in range(500_000)]
    started(FORK, read_all, rows, 12, count=3)
    blame(*children())
    idle(15)


@faulty("copy_on_write")
def loader_workers_read_strings():
    rows = Rows(rows=[str(n).zfill(400) for n in range(400_000)])
    batches = iter(loader(rows, 2, batch=200, shuffle=True))
    blame(*children())
    for _ in steps(16):
        next(batches)


@faulty("fd_growth")
def shared_tensors_kept_until_the_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    batches, kept = iter(loader(Rows(), 2, timeout=3)), []
    blame(os.getpid(), rate=20)
    for _ in steps(30):
        kept.append(next(batches))


@faulty("fd_growth")
def files_never_closed():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    blame(os.getpid(), rate=5)
    for _ in steps(16, 0.2):
        os.open(os.devnull, os.O_RDONLY)


@faulty("memory_spike")
def checkpoint_spike():
    _model = block(60)
    blame(os.getpid())
    idle(7)
    block(500)
    idle(8)


@faulty("input_starved")
def slow_spawned_loader():
    blame(os.getpid())
    for _ in itertools.islice(loader(Rows(0.012), 2, "spawn"), 260):
        time.sleep(0.02)


@faulty("input_starved")
def loading_in_the_loop():
    blame(os.getpid())
    for _ in range(300):
        with runvitals.phase("data"):
            time.sleep(0.03)
        time.sleep(0.02)


@faulty("killed")
def loader_worker_crashes():
    batches = iter(loader(Rows(), 4))
    blame(victim := children()[2])
    for step in steps(30):
        next(batches)
        if step == 150:
            os.kill(victim, signal.SIGSEGV)


@faulty("killed")
def grandchild_is_killed():
    script = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    shell = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", script]
    with subprocess.Popen(shell, stdout=subprocess.PIPE) as wrapper:
        blame(victim := int(wrapper.stdout.readline()))
        idle(5)
        os.kill(victim, signal.SIGKILL)
    sys.exit(wrapper.returncode)


@faulty("stalled")
def deadlock_until_the_time_limit():
    blame(os.getpid())
    for step in steps(4):
        runvitals.mark(step=step)
    signal.alarm(20)
    FORK.Queue().get()


@healthy
def flat():
    _model = block(200)
    idle(15)


@healthy
def model_loads_for_half_the_run():
    _layers = [block(2) for _ in steps(9)]
    idle(9)


@healthy
def model_is_loaded_then_converted():
    layers = [block(5) for _ in steps(3)]
    layers = [layer + b"." for layer, _ in zip(layers, steps(3), strict=True)]
    idle(12)


@healthy
def cache_levels_off_late():
    cache = collections.deque(maxlen=320)
    for _ in steps(20):
        cache.append(block(1))


@healthy
def cache_saturates():
    cache = []
    for step in steps(24):
        cache += [block(1) for _ in range(int(300 * (1 - math.exp(-step / 150))) - len(cache))]


@healthy
def long_teeth():
    epoch = []
    for step in steps(23):
        epoch.append(block(1.5))
        if step % 160 == 0:
            epoch.clear()


@healthy
def teeth_nearly_in_step_with_the_samples():
    epoch = []
    for step in steps(20, 0.048):
        epoch.append(block(10))
        if step % 20 == 0:
            epoch.clear()


@healthy
def noisy():
    noise = random.Random(2)
    for _ in steps(16, 0.4):
        _batch = block(noise.uniform(1, 200))


@healthy
def mapped_dataset():
    with tempfile.TemporaryFile() as file:
        for _ in range(400):
            file.write(block(1))
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            for step in steps(19):
                sum(data[step * MIB : (step + 1) * MIB : 4096])


@healthy
def workers_restart_every_epoch():
    batches = loader(Rows(), 3)
    for _ in range(6):
        for _ in zip(steps(2.5), batches, strict=False):
            pass


@healthy
def fast_spawned_loader():
    for _ in zip(steps(10), loader(Rows(), 2, "spawn"), strict=False):
        pass


@healthy
def workers_collect_garbage():
    def collect(_):
        gc.collect()

    for _ in zip(steps(14), loader(Rows(), 4, worker_init_fn=collect), strict=False):
        pass


@healthy
def parent_rewrites_its_weights():
    weights = bytearray(block(300))
    started(FORK, idle, count=2)
    for step in steps(15):
        weights[(step - 1) * MIB : step * MIB] = block(1)


@healthy
def workers_are_stopped_by_their_parent():
    for stop in ("terminate", "kill", "terminate"):
        workers = started(FORK, idle, count=3)
        idle(4)
        for worker in workers:
            getattr(worker, stop)()
            worker.join()


@healthy
def pool_does_all_the_work():
    with FORK.Pool(2) as pool:
        pool.map(time.sleep, [0.1] * 300, chunksize=1)


@healthy
def sleeps_between_stages():
    for step in steps(4):
        runvitals.mark(step=step)
    time.sleep(8)
    idle(3)


@faulty("slowdown")
def each_step_takes_a_little_longer():
    blame()
    for step in during(130):
        time.sleep(0.02 + step / 10_000)  # as a device would take for a history that grows
        runvitals.mark(step=step)


@healthy
def steps_vary_between_evaluations():
    lengths = random.Random(0)
    for step in during(130):
        time.sleep(0.5 if step < 10 else 0.05 * lengths.lognormvariate(0, 0.7))
        runvitals.mark(step=step)
        if step % 300 == 299:
            time.sleep(8)


if __name__ == "__main__":
    main()
