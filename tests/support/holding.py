"""A job that holds so many MiB, until it and each other task of its step was sampled so.

python holding.py FOLDER MIB
"""

import os
import sys
import time
from pathlib import Path

folder, mib = Path(sys.argv[1]), int(sys.argv[2])
tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def wait_for(condition):
    while not condition():
        time.sleep(0.5)


def wait_for_samples():
    def counts():
        return [path.read_bytes().count(b'"sample"') for path in sorted(folder.glob("*.jsonl"))]

    wait_for(lambda: len(counts()) == tasks)
    before = counts()
    wait_for(lambda: all(now >= then + 2 for now, then in zip(counts(), before, strict=True)))


wait_for_samples()
held = [bytes([1]) * (1 << 20) for _ in range(mib)]
wait_for_samples()
Path(f"{folder}.done.{os.getpid()}").touch()
wait_for(lambda: len(list(folder.parent.glob(f"{folder.name}.done.*"))) == tasks)
