"""Each job has `run(workers, ...)`, which adds what it forks to `workers` for the host to end."""

import json
import os
import signal
import sys
import traceback

PAGE = os.sysconf("SC_PAGE_SIZE")
PREFIX = "job: "  # some monitors print too


def say(value):
    print(PREFIX + json.dumps(value), file=sys.__stdout__, flush=True)


def wait_for_the_end():
    sys.stdin.read()


def fork(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
        signal.pause()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
