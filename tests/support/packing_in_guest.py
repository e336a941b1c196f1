"""Records made-up jobs onto a small tmpfs that fills as a part closes, and copies them here."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from runvitals.recording import packing

from support.streams import MadeUp, reading

DISK = Path("/mnt")
PART_BYTES = 150_000


def fill():
    with contextlib.suppress(OSError), (DISK / "filler").open("wb", 0) as file:
        while True:
            file.write(bytes(4096))


def go_on(job, samples=1):
    for _ in range(samples):
        workers = [reading(pid, 10, rss_bytes=hash((pid, job.t)) % 10**9) for pid in range(20, 220)]
        job.samples(job.t + 1, processes=[reading(10, rss_bytes=1), *workers])


def full_before_a_part_closes(job):
    while sum(map(os.path.getsize, DISK.glob("out/*.jsonl"))) < 0.95 * PART_BYTES:
        go_on(job)
    fill()
    go_on(job, 30)


def full_while_packing(job):
    while not list(DISK.glob("out/*.tmp")):
        go_on(job)
    fill()
    go_on(job, 30)


def freed_again(job):
    full_while_packing(job)
    (DISK / "filler").unlink()
    go_on(job, 70)


if __name__ == "__main__":
    packing._BLOCK_BYTES = 4000
    for case in full_before_a_part_closes, full_while_packing, freed_again:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8M", "small", DISK], check=True)
        case(job := MadeUp(DISK / "out", part_bytes=PART_BYTES))
        job.end()
        shutil.copytree(DISK / "out", case.__name__)
