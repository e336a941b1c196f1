"""Runs a script that fails, with the probe and without, and reads what was recorded."""

import subprocess
import sys
import textwrap
from pathlib import Path

from runvitals.core.stacks import own_frame
from runvitals.recording.load import load

from support import PATIENCE_SECONDS, RUNVITALS


def write_job(script):
    Path("job.py").write_text(textwrap.dedent(script).lstrip("\n"))


def run_job(script, *arguments, recorded=True, launcher=(sys.executable,), **options):
    write_job(script)
    wrapper = [RUNVITALS, "run", "--quiet", "-o", "out", "--interval", "0.2", "--"] * recorded
    options = {"input": b"", "capture_output": True, "timeout": 3 * PATIENCE_SECONDS, **options}
    return subprocess.run([*wrapper, *launcher, "job.py", *arguments], **options)


def history(folder="out"):
    [[stream]] = load(folder).attempts
    return stream.rollup.history


def history_unnoticed(script, *arguments, **options):
    """Once the job's output and status have proved the same as without us."""
    plain, probed = (run_job(script, *arguments, recorded=each, **options) for each in (0, 1))
    assert probed.stderr.decode(errors="replace") == plain.stderr.decode(errors="replace")
    assert (probed.returncode, probed.stdout) == (plain.returncode, plain.stdout)
    return history()


def briefly(errors):
    """How each ended, its type, and the text of the job's own innermost line."""
    return [
        (each.how, each.chain[0].type, own_frame(each.chain[0].frames).source) for each in errors
    ]
