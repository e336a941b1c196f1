"""A stand-in for squeue, on the PATH of a made-up Slurm job."""

import os
from pathlib import Path

_SCRIPT = """#!/bin/sh
echo "$*$SQUEUE_STATES$SLURM_CLUSTERS" >>"{0}/calls"
exec cat "{0}/answer"
"""


class Squeue:
    def __init__(self, monkeypatch):
        self.folder = Path("slurm").absolute()
        self.folder.mkdir()
        (self.folder / "squeue").write_text(_SCRIPT.format(self.folder))
        (self.folder / "squeue").chmod(0o755)
        (self.folder / "calls").touch()
        monkeypatch.setenv("PATH", f"{self.folder}:{os.environ['PATH']}")
        monkeypatch.setenv("TMPDIR", str(self.folder))
        monkeypatch.setenv("SLURM_JOB_ID", "16")

    def says(self, left, limit):
        (self.folder / "answer").write_text(f"17 0:01 1:00\n16 {left} {limit}\n")

    def hangs(self):
        os.mkfifo(self.folder / "answer")

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()
