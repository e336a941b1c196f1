"""Runs training scripts and the manual's examples."""

import re
import subprocess
import sys
from pathlib import Path

from support import PROJECT, RUNVITALS, warnings_in

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
RECORDED = (RUNVITALS, "run", "-o", "out", "--interval", "0.2", "--quiet", "--")


def example(heading):
    """The first block of code under a heading of the guide, or else of its reference page."""
    pages = "training-loop.md", "reference/integrations.md"
    page = "".join((PROJECT / "docs" / name).read_text() for name in pages)
    return re.search(rf"^#+ {heading}\n.*?^```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


def train(script, *wrapper, ranks=None, warnings=0, code=0, **options):
    Path("train.py").write_text(script)
    python = [*TORCHRUN, f"--nproc-per-node={ranks}"] if ranks else [sys.executable]
    command = [*wrapper, *python, "train.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == code, result.stderr
    assert len(warnings_in(result.stderr)) == warnings, result.stderr
    return result


def marks(table, pid=None):
    """The steps and the phases of a recording, in order."""
    import runvitals

    found = runvitals.load("out").to_pandas("marks")
    return list(found[found.pid == pid if pid else slice(None)][table].dropna())


def held_in_the_recording():
    """The job's total while it trained, and its limit."""
    import runvitals

    samples = runvitals.load("out").to_pandas().dropna(subset=["job.memory.used_bytes", "step"])
    samples = samples[samples.step < samples.step.max()]  # the last lasts while Python exits
    return samples["job.memory.used_bytes"].median(), samples["job.memory.limit_bytes"].iloc[0]
