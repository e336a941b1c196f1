"""What a process costs a recorder's sample and log_items(), from 16 to 1,000 of them."""

import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time

import runvitals
from runvitals.recorder.control import open_pipe
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.recorder import Recorder


def median_microseconds(call):
    for _ in range(3):  # until the new PIDs have been looked at
        call()
        time.sleep(0.06)
    times = []
    for _ in range(30):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return statistics.median(times) * 1e6


def measure(count, open_files):
    """In a process of its own, which is both the job and its recorder."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    children = [os.posix_spawnp("sleep", ["sleep", "120"], os.environ) for _ in range(count)]
    try:
        before = len(os.listdir("/proc/self/fd"))
        items = median_microseconds(runvitals.log_items)
        kept = len(os.listdir("/proc/self/fd")) - before
        with tempfile.TemporaryDirectory() as folder:
            options = RecorderOptions("watch", folder, 1, pss=False)
            options.pid = os.getpid()
            recorder = Recorder(options, open_pipe()[0], channel=None)
            sample = median_microseconds(recorder.sample)
            assert recorder.writer.stream.rollup.spans["job.processes"].last == count + 1
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    costs = f"{sample / count:.0f} µs | {items / count:.1f} µs"
    print(f"| {count:,} | {open_files:,} | {costs} | {kept} |")


def main():
    print("| Processes | Open-file limit | A sample, each | `log_items()`, each | It keeps open |")
    print("|---|---|---|---|---|", flush=True)
    for open_files in (min(8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]), 256):
        for count in (16, 160, 1000):
            subprocess.run([sys.executable, __file__, str(count), str(open_files)], check=True)


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
