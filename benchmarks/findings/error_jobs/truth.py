"""How a job tells score.py its truth. No frame of this file is on the stack at a fault."""

import inspect
import json
import os
from pathlib import Path


def accept(kind, marker, *pids, module=None):
    """State one right answer, shortly before the fault. Call it again for each other one.

    The line is the one that ends in `# fault: MARKER`, in the module or else the caller's file.
    The processes at fault are `pids`, or else this one.
    """
    file = Path(module.__file__ if module else inspect.currentframe().f_back.f_code.co_filename)
    lines = enumerate(file.read_text().splitlines(), 1)
    [line] = [number for number, text in lines if text.endswith(f"# fault: {marker}")]
    pids = sorted(pids or [os.getpid()])
    with open(os.environ["SUITE_ANSWERS"], "a") as answers:
        answer = {"kind": kind, "pids": pids, "file": str(file.resolve()), "line": line}
        answers.write(json.dumps(answer) + "\n")


def nothing_is_wrong():
    """Start the clock of a healthy job that is to be stopped from outside."""
    Path(os.environ["SUITE_ANSWERS"]).touch()
