"""Whether a recorder's memory stays flat. It takes its samples back to back, in about 20 minutes.

The job starts a short-lived child twenty times a second. The argument is the number of samples.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.watch import start_watching


def held_mib():
    """Anonymous memory: the rest of PSS is libraries, whose share depends on other processes."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1024


def main():
    samples = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    job = subprocess.Popen(["sh", "-c", "while sleep 0.05; do :; done"])
    try:
        with tempfile.TemporaryDirectory() as folder:
            recorder = start_watching(job.pid, RecorderOptions("watch", folder, 0.01, pss=True))
            print("| Samples | Highest anonymous memory since the row before |\n|---|---|")
            highest = 0
            for done in range(1, samples + 1):
                recorder.sample()
                if done % 100 == 0:
                    highest = max(highest, held_mib())
                if done % (samples // 10) == 0:
                    print(f"| {done:,} | {highest:.1f} MiB |", flush=True)
                    highest = 0
    finally:
        job.kill()


if __name__ == "__main__":
    main()
