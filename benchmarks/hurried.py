"""`hurried.py AGE TICK LOG ARGUMENTS...` is `runvitals ARGUMENTS...`, but it grows old quickly.

Once LOG.ready exists, its recorder skips each pause and moves its clock on instead, until it is AGE
seconds old. So it does all the work of that time, and then goes on in real time. Every TICK seconds
of that clock it tells the job's workers to copy. LOG gets a line for each PSS sweep, and one on
reaching the age.
"""

import os
import select
import sys
import threading
import time

AGE, TICK = map(float, sys.argv[1:3])
LOG = os.open(sys.argv[3], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
READY = sys.argv[3] + ".ready"
TICKS = os.dup(int(os.environ["TICKS_DESCRIPTOR"]))  # `run` closes what it hands to the job
PASSING_THREADS = {"runvitals-pss", "stacks", "holders"}
COPYING_SECONDS = 0.03

real_clock, real_poll, real_run = time.monotonic, select.poll, threading.Thread.run
started, skipped, is_old, tick_due = 0.0, 0.0, False, TICK


def clock():
    return real_clock() + skipped


class Poll:
    def __init__(self):
        self._poll = real_poll()
        self.register, self.unregister = self._poll.register, self._poll.unregister

    def poll(self, milliseconds=None):
        global started, skipped, is_old, tick_due
        if not started and os.path.exists(READY):
            started = clock()
        if not (milliseconds and started):
            return self._poll.poll(milliseconds)
        age = clock() - started
        if age >= tick_due:
            tick_due += TICK
            os.write(TICKS, bytes(16))
            time.sleep(0 if is_old else COPYING_SECONDS)
        if not is_old and age >= AGE:
            is_old = os.write(LOG, b"old\n")
        if is_old:
            return self._poll.poll(milliseconds)
        if PASSING_THREADS & {thread.name for thread in threading.enumerate()}:
            return self._poll.poll(min(milliseconds, 2))
        skipped += milliseconds / 1000
        return self._poll.poll(0)


def run(thread):
    real_run(thread)
    if thread.name == "runvitals-pss":
        age = started and clock() - started
        os.write(LOG, f"{age} {real_clock()} {time.thread_time()}\n".encode())


if __name__ == "__main__":
    time.monotonic, select.poll, threading.Thread.run = clock, Poll, run
    del sys.argv[1:4]
    from runvitals.cli.main import main

    sys.exit(main())
