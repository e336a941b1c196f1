"""A job's main process: it starts the monitor, if that lives inside, and then the job."""

import importlib
import json
import os
import signal
import sys
import time

import isolation
from jobs import say
from monitors import MONITORS


def main(job, arguments, monitor, interval):
    isolation.require_only_loopback()
    samples, workers = [], []
    try:
        with MONITORS[monitor].inside(interval, samples):
            say(time.monotonic())
            importlib.import_module(f"jobs.{job}").run(workers, *arguments)
    finally:
        # After the monitor has stopped, since PSS read while workers leave adds up to too much.
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        for pid in workers:
            os.waitpid(pid, 0)
    with open("samples.json", "w") as file:
        json.dump(samples, file)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
