"""Jobs written by a model that had not seen the rules, after they were done. Never tune on them."""

import collections
import gc
import itertools
import mmap
import multiprocessing as mp
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time

import psutil
from kit import MIB, blame, block, faulty, healthy, main, steps

FORK, SPAWN = mp.get_context("fork"), mp.get_context("spawn")


def start(context, target, *args):
    process = context.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def join(processes):
    for process in processes:
        process.join()
        assert process.exitcode == 0


def compute(n=60_000):
    return sum(i * i for i in range(n))


def work(seconds, mib=0):
    held = block(mib)
    for _ in steps(seconds, 0.1):
        compute()
    return held


def trainer(width=256):
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 64)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def train(batch=None):
        batch = torch.randn(128, 64) if batch is None else batch
        optimizer.zero_grad()
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    train()
    return train


class Samples:
    def __init__(self, count, delay=0):
        self.count, self.delay = count, delay

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        import torch

        if self.delay:
            compute(15_000)
            time.sleep(self.delay * random.uniform(0.5, 1.5))
        return torch.randn(64)


@faulty("memory_growth")
def trainer_keeps_predictions():
    import torch

    train, kept = trainer(), []
    blame(os.getpid(), rate=0.75 * MIB / 0.1)
    for _ in steps(20, 0.1):
        train()
        kept.append(torch.ones(3 * MIB // 16))


def decode(leak_mib):
    kept = [block(30)]
    for _ in steps(27, 0.2):
        compute()
        kept.append(block(leak_mib))


@faulty("memory_growth")
def two_of_four_spawned_decoders_leak():
    workers = [start(SPAWN, decode, mib) for mib in (0, 0.5, 0, 0.75)]
    blame(workers[1].pid, workers[3].pid, rate=(0.5 + 0.75) * MIB / 0.2)
    join(workers)


@faulty("memory_growth")
def metrics_pile_up_under_noisy_batches():
    rng, history, me = random.Random(3), [block(90)], psutil.Process()
    before, began = me.memory_info().rss, time.monotonic()
    for step in steps(29, 0.1):
        # A mapping goes back to the system when closed, so it stays out of the measured rate.
        with mmap.mmap(-1, rng.randint(2, 16) * MIB, flags=mmap.MAP_PRIVATE) as batch:
            batch[::4096] = b"x" * (len(batch) // 4096)
            history += [{"step": step, "loss": rng.random()} for _ in range(rng.randint(600, 1800))]
            time.sleep(0.06)
    blame(me.pid, rate=(me.memory_info().rss - before) / (time.monotonic() - began))


def read_annotations(annotations):
    share = len(annotations) // 200
    for step in steps(20, 0.1):
        sum(len(path) + len(box) for path, box in annotations[(step - 1) * share : step * share])


@faulty("copy_on_write")
def forked_workers_walk_annotations():
    annotations = [
        (f"/data/train/images/{i:012d}.jpg", [i / 2, i / 3, i / 5, i / 7]) for i in range(450_000)
    ]
    time.sleep(2)
    workers = [start(FORK, read_annotations, annotations) for _ in range(3)]
    blame(*(worker.pid for worker in workers))
    join(workers)


def read_shards():
    with tempfile.TemporaryFile() as shard:
        shard.write(block(1))
        shard.flush()
        for _ in steps(24, 0.08):
            os.read(os.open(f"/proc/self/fd/{shard.fileno()}", os.O_RDONLY), 4096)
            compute(30_000)


@faulty("fd_growth")
def shard_reader_never_closes_files():
    reader = start(FORK, read_shards)
    blame(reader.pid, rate=1 / 0.08)
    work(24, 40)
    join([reader])


@faulty("memory_spike")
def evaluation_builds_full_distance_matrix():
    import numpy as np

    blame(os.getpid())
    embeddings = np.ones((8500, 1024), np.float32)
    for step in steps(22, 0.1):
        embeddings[:1000].std()
        if step == 123:
            np.subtract.outer(embeddings[:, 0], embeddings[:, 1]).min()


@faulty("input_starved")
def trainer_waits_for_slow_storage():
    from torch.utils.data import DataLoader

    blame(os.getpid())
    train = trainer(2048)
    for batch in DataLoader(Samples(1100, delay=0.05), batch_size=8, num_workers=3):
        train(batch)


@faulty("killed")
def loader_worker_is_killed():
    from torch.utils.data import DataLoader

    train = trainer()
    batches = iter(DataLoader(Samples(100_000), batch_size=32, num_workers=2))
    victim = max(worker.pid for worker in mp.active_children())
    blame(victim)
    for step in steps(25, 0.1):
        train(next(batches))
        if step == 150:
            os.kill(victim, signal.SIGKILL)


def tokenize_then_crash():
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    blame(os.getpid())
    work(17.4, 25)
    os.kill(os.getpid(), signal.SIGSEGV)


def rank(number):
    if number != 1:
        work(30, 50)
        return
    tokenizer = start(FORK, tokenize_then_crash)
    while tokenizer.is_alive():
        work(0.5, 0)
    sys.exit("the tokenizer died")


@faulty("killed")
def grandchild_segfaults_and_launcher_stops_ranks():
    ranks = [FORK.Process(target=rank, args=(number,)) for number in range(3)]
    for process in ranks:
        process.start()
    while all(process.is_alive() for process in ranks):
        time.sleep(0.3)
    for process in ranks:
        process.terminate()
        process.join()
    sys.exit(1)


@faulty("stalled")
def checkpoint_deadlocks_with_logger():
    blame(os.getpid())
    lock, flushed = threading.Lock(), threading.Event()

    def flush():
        with lock:
            flushed.set()

    for _ in steps(8):
        compute(300_000)
    signal.alarm(40)
    with lock:
        threading.Thread(target=flush, daemon=True).start()
        flushed.wait()


@healthy
def late_imports_then_training():
    work(4)
    train = trainer(1024)
    for _ in steps(15):
        train()


@healthy
def model_loads_shard_by_shard():
    import torch

    train = trainer()
    weights = [torch.ones(4 * MIB) for _ in steps(8, 0.4)]
    for step in steps(17, 0.1):
        train(weights[step % len(weights)][: 256 * 64].view(256, 64))


@healthy
def sample_cache_fills_and_levels_off():
    rng, cache = random.Random(5), {}
    for _ in steps(30):
        for key in rng.choices(range(1000), k=14):
            if key not in cache:
                cache[key] = block(0.2)
        compute()


@healthy
def rollout_buffer_empties_at_each_update():
    rollouts = []
    # The run ends just before an update, with the buffer almost full.
    for step in steps(29.5, 0.1):
        rollouts.append(block(2.5))
        compute()
        if step % 60 == 0:
            rollouts.clear()


@healthy
def memory_mapped_dataset_is_read_once():
    import numpy as np

    with tempfile.TemporaryFile() as file:
        for _ in range(330):
            file.write(block(1))
        file.flush()
        tokens = np.memmap(file, np.uint8, "r").reshape(220, -1)
        for step in steps(22, 0.1):
            tokens[step - 1].sum()


@healthy
def loader_workers_restart_every_epoch():
    from torch.utils.data import DataLoader

    import runvitals

    train, count = trainer(2048), itertools.count(1)
    loader = DataLoader(Samples(40 * 256), batch_size=256, num_workers=3)
    for _ in range(6):
        with runvitals.phase("train"):
            for _, batch in zip(steps(3.2, 0.08), loader, strict=True):
                train(batch)
                runvitals.mark(step=next(count))


@healthy
def sweep_stops_its_losing_trials():
    trials = [start(SPAWN, work, 21, mib) for mib in (70, 45, 110, 60)]
    for trial, stop in zip(trials, ("terminate", "kill", "terminate"), strict=False):
        time.sleep(5)
        getattr(trial, stop)()
        trial.join()
    join(trials[3:])


@healthy
def trainer_pauses_for_uploads():
    train = trainer(1024)
    for pause in (3, 6):
        for _ in steps(5):
            train()
        subprocess.run(["sleep", str(pause)], check=True)
    for _ in steps(4):
        train()


@healthy
def variable_length_batches_and_open_shards():
    rng, vocabulary = random.Random(11), block(120)
    batches, shards = collections.deque(maxlen=4), collections.deque()
    for _ in steps(26, 0.25):
        batches.append(vocabulary[: int(rng.triangular(4, 55, 15) * MIB)])
        shards.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(4))
        while len(shards) > 64:
            os.close(shards.popleft())


def read_rows(table):
    for step in steps(20, 0.1):
        table[step - 1].sum()


@healthy
def forked_workers_share_one_array():
    import numpy as np

    table = np.ones((200, MIB // 4), np.float32)
    gc.freeze()
    workers = []
    # Staggered starts make the sum of resident sizes climb, though no page is copied.
    for _ in steps(9, 1.5):
        workers.append(start(FORK, read_rows, table))
    join(workers)


if __name__ == "__main__":
    main()
