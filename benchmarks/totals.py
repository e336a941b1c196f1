"""How near the reported peak is to the truth, in random mixes of forks, copying, shared and
mapped memory, and neighbours.

A mix only grows until it stands still, and the truth is its summed PSS at that time, read here.
Exits with 1 if any peak is off by more than 3%.
"""

import argparse
import json
import mmap
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MIB, PAGE = 2**20, mmap.PAGESIZE
TARGET = 0.03
JOB_MIB, NEIGHBOUR_MIB = 1250, 600  # at most


class Mix(NamedTuple):
    """Sizes are in MiB."""

    workers: int
    epochs: int  # each with new workers
    inherited: int  # what the parent holds as it forks
    parent: str  # what it then does with that
    copied: int  # by each worker
    own: int  # allocated by each worker
    shared: int
    shared_use: str  # "whole": all read all that the parent filled; "slices": each has its part
    file: int
    file_use: str
    spawned: int  # held by a new interpreter
    churns: bool  # the workers allocate and free all the time
    stagger_seconds: float
    still_seconds: float
    neighbour: str
    neighbour_size: int

    @classmethod
    def draw(cls, chance: random.Random) -> "Mix":
        def maybe(most: int) -> int:
            return chance.choice([0, chance.randint(most // 8, most)])

        while True:
            inherited = chance.randint(100, 500)
            mix = cls(
                workers=chance.randint(1, 12),
                epochs=chance.choice([1, 1, 1, 2]),
                inherited=inherited,
                parent=chance.choice(["keeps", "keeps", "writes", "frees"]),
                copied=maybe(inherited // 2),
                own=maybe(64),
                shared=maybe(600),
                shared_use=chance.choice(["whole", "slices"]),
                file=maybe(400),
                file_use=chance.choice(["whole", "slices"]),
                spawned=maybe(200),
                churns=chance.random() < 0.4,
                stagger_seconds=round(chance.uniform(0, 2), 2),
                still_seconds=round(chance.uniform(2.5, 4), 2),
                neighbour=chance.choice(["none", "frees", "allocates", "cycles", "forks", "exits"]),
                neighbour_size=chance.randint(200, NEIGHBOUR_MIB),
            )
            forked = inherited * (1 + (mix.parent == "writes")) + mix.workers * (
                mix.copied + mix.own
            )
            if forked + mix.shared + mix.file + mix.spawned <= JOB_MIB:
                return mix

    def __str__(self) -> str:
        parts = {
            f"{self.epochs}x{self.workers} forks, parent {self.parent} {self.inherited}": True,
            f"copy {self.copied}": self.copied,
            f"own {self.own}": self.own,
            f"shared {self.shared} {self.shared_use}": self.shared,
            f"file {self.file} {self.file_use}": self.file,
            f"spawned {self.spawned}": self.spawned,
            "churn": self.churns,
            f"neighbour {self.neighbour} {self.neighbour_size}": self.neighbour != "none",
        }
        return ", ".join(text for text, applies in parts.items() if applies)


def write(memory: mmap.mmap, start: int = 0, end: int | None = None) -> None:
    pages = range(start, len(memory) if end is None else end, PAGE)
    memory[pages.start : pages.stop : PAGE] = b"x" * len(pages)


def block(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, max(size, PAGE), flags=mmap.MAP_PRIVATE)
    write(memory)
    return memory


def part(memory: mmap.mmap, use: str, number: int, parts: int) -> tuple[int, int]:
    size = len(memory) // PAGE // parts * PAGE
    return (0, len(memory)) if use == "whole" else (number * size, (number + 1) * size)


def work(mix: Mix, number: int, data: mmap.mmap, maps: list[mmap.mmap], ready: int) -> None:
    """A worker's life. It ends by being killed."""
    time.sleep(0.3 + mix.stagger_seconds * number / mix.workers)
    _own = block(mix.own * MIB)
    for memory, use in zip(maps, [mix.shared_use, mix.file_use], strict=True):
        start, end = part(memory, use, number, mix.workers)
        memory[start:end:PAGE]
    for quarter in range(1, 5):
        write(data, 0, mix.copied * MIB * quarter // 4)
        time.sleep(0.1)
    os.write(ready, b".")
    while True:
        if mix.churns:
            for _ in range(8):
                block(MIB // 4).close()
        time.sleep(0.1)


def job(mix: Mix, folder: str) -> None:
    """Prints a line as each epoch starts, and its PIDs once it stands still."""
    shared = mmap.mmap(-1, max(mix.shared * MIB, PAGE))
    with open(f"{folder}/data", "rb") as stored:
        file = mmap.mmap(stored.fileno(), 0, prot=mmap.PROT_READ)
    if mix.shared_use == "whole":
        write(shared)
    if mix.file_use == "whole":
        file[::PAGE]
    holder = f"import sys; held = b'x' * {mix.spawned * MIB}; print(flush=True); sys.stdin.read()"
    with start([sys.executable, "-c", holder]) as spawned:
        spawned.stdout.readline()
        for _ in range(mix.epochs):
            data, (done, ready), pids = block(mix.inherited * MIB), os.pipe(), []
            for number in range(mix.workers):
                if (pid := os.fork()) == 0:
                    work(mix, number, data, [shared, file], ready)
                pids.append(pid)
            if mix.parent == "frees":
                data.close()
            print(flush=True)
            if mix.parent == "writes":
                write(data)
            for _ in pids:
                os.read(done, 1)
            print(os.getpid(), spawned.pid, *pids, flush=True)
            sys.stdin.readline()
            for pid in pids:
                os.kill(pid, 9)
                os.waitpid(pid, 0)
            data.close()


def neighbour(mix: Mix) -> None:
    """Holds what it starts with, acts as the job's workers start, and ends with its input."""
    size = mix.neighbour_size * MIB
    held = block({"frees": size, "exits": size, "forks": size // 2}.get(mix.neighbour, 0))
    print(flush=True)
    sys.stdin.readline()
    time.sleep(0.5)
    if mix.neighbour == "exits":
        return
    if mix.neighbour == "frees":
        held.close()
    elif mix.neighbour == "allocates":
        held = block(size)
    elif mix.neighbour == "forks" and os.fork() == 0:
        write(held)
    os.set_blocking(0, mix.neighbour != "cycles")
    while sys.stdin.buffer.read() is None:
        with block(size):
            time.sleep(0.7)
        time.sleep(0.7)


def start(command: list[str]) -> subprocess.Popen:
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)


def pss(pid: str) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024


def measure(mix: Mix, runvitals: str, flags: list[str], folder: str) -> tuple[int, dict]:
    """The true peak, and the report's figures for the node."""
    with open(f"{folder}/data", "wb") as file:
        file.truncate(max(mix.file * MIB, PAGE))
    script, truth = [sys.executable, __file__, "--mix", json.dumps(mix)], 0
    run = [runvitals, "run", "--quiet", *flags, "-o", f"{folder}/run", "--"]
    with start(script) as other:
        other.stdout.readline()
        with start([*run, *script, "--folder", folder]) as recorded:
            for epoch in range(mix.epochs):
                recorded.stdout.readline()
                if epoch == 0:
                    print(file=other.stdin)
                pids = recorded.stdout.readline().split()
                time.sleep(mix.still_seconds)
                truth = max(truth, sum(map(pss, pids)))
                print(file=recorded.stdin)
    report = subprocess.check_output([runvitals, "report", f"{folder}/run", "--json"])
    return truth, json.loads(report)["nodes"][0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--runvitals", default=str(Path(sys.executable).with_name("runvitals")))
    parser.add_argument("--no-pss", action="store_true", help="passed on to `runvitals run`")
    parser.add_argument("--mix", help=argparse.SUPPRESS)  # to be its job, or its neighbour
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.mix:
        mix = Mix(*json.loads(options.mix))
        job(mix, options.folder) if options.folder else neighbour(mix)
        return 0
    if options.count < 1:
        parser.error("--count must be at least 1")

    chance, errors, flags = random.Random(options.seed), [], ["--no-pss"] * options.no_pss
    print("mix  truth   peak   error  at most (MiB)")
    for number in range(options.count):
        mix = Mix.draw(chance)
        with tempfile.TemporaryDirectory() as folder:
            truth, node = measure(mix, options.runvitals, flags, folder)
        peak, most = node["peak_memory_bytes"], node.get("peak_memory_upper_bound_bytes")
        errors.append(peak / truth - 1)
        figures = f"{truth / MIB:6.0f} {peak / MIB:6.0f} {errors[-1]:+7.1%}"
        print(f"{number:3} {figures} {round(most / MIB) if most else '':>8}  {mix}", flush=True)
    missed = sum(abs(error) > TARGET for error in errors)
    print(f"worst {max(errors, key=abs):+.1%}; {missed} of {len(errors)} off by over {TARGET:.0%}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
