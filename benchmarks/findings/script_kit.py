"""How a part declares jobs that are scripts. Each states its truth as it runs."""

import sys
from dataclasses import dataclass
from pathlib import Path

from kit import AT_A_LINE, JOBS, SMALL_DISK, Job

PYTHON = [sys.executable]
DEFAULT_THREADS = ["env", "-u", "OMP_NUM_THREADS", *PYTHON]  # which the scorer sets to 1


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
        self.healthy(name, launcher, fault=AT_A_LINE, exit_code=None, **options)

    def leak(self, name, *holder_names, launcher=PYTHON, fault="memory_growth"):
        """Any one of the names tells an engineer the holder. With none, no object holds it."""
        self.healthy(name, launcher, fault=fault, holder_names=holder_names)

    def gpu_oom(self, name, cause):
        options = {"evidence": {"cause": cause}, "needs_every_pid": cause != "neighbour"}
        self.healthy(name, fault="gpu_oom", exit_code=1, **options)

    def oversubscribed(self, name):
        options = {"evidence": {"by": "own_threads"}, "needs_every_pid": False}
        self.healthy(name, DEFAULT_THREADS, fault="oversubscribed", alone=True, **options)

    def disk_full(self, name, disk):
        options = {"evidence": {"mount": SMALL_DISK}, "disk": disk}
        self.healthy(name, fault="disk_full", exit_code=1, alone=True, **options)
