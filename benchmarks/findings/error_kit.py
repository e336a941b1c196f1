"""How a part declares jobs that are scripts, and that state their truth through truth.py."""

import sys
from dataclasses import dataclass
from pathlib import Path

from kit import AT_A_LINE, JOBS, Job

PYTHON = [sys.executable]


def torchrun(ranks):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return ["torchrun", *loopback, f"--nproc-per-node={ranks}"]


@dataclass
class Scripts:
    folder: str

    def healthy(self, name, launcher=PYTHON, **options):
        script = Path(__file__).resolve().with_name(self.folder) / f"{name}.py"
        JOBS[name] = Job([*launcher, str(script)], **options)

    def faulty(self, name, launcher=PYTHON, **options):
        self.healthy(name, launcher, fault=AT_A_LINE, **options)
