"""A grader runs a model's programs. Some raise, crash or never end, and that is their score."""

import subprocess
import sys
from pathlib import Path

PROGRAMS = [
    "assert sorted([2, 1]) == [1, 2]",
    "assert [2, 1].sort() == [1, 2]",
    "def solve(:",
    "import ctypes; ctypes.string_at(0)",
    "while True: pass",
    "assert sum(range(10**7)) > 0",
    "[][0]",
]


def passes(program):
    Path("solution.py").write_text(program)
    try:
        return subprocess.run([sys.executable, "solution.py"], timeout=8).returncode == 0
    except subprocess.TimeoutExpired:
        return False


print(sum(map(passes, PROGRAMS * 2)), "of", 2 * len(PROGRAMS), "passed")
