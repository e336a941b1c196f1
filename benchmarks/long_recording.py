"""The size of a long recording of 64 processes, the cost of its summary, and the size of its page.

The figures are made up (made_up.py). The argument is the number of days (default 1).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from made_up import real_sample, write


def report(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "runvitals", "report", *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main():
    days = float(sys.argv[1]) if sys.argv[1:] else 1
    with tempfile.TemporaryDirectory() as folder:
        write(folder, int(days * 86400), real_sample())
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"{days:g} days of 64 processes: {size / 1e6:.0f} MB")
        print("summary:", report(folder))
        cost = report(folder, "--html", page := Path(folder, "report.html"))
        print(f"page: {cost}, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
