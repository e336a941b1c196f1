"""A job whose probe is asked for stacks from outside, with no recorder around it."""

import contextlib
import os
import subprocess
import sys
import threading

from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.probe.client import ask_for_stacks

from support import PATIENCE_SECONDS


class Probed:
    def __init__(self):
        self.channel = Channel.create(probe=True)
        [self.folder] = self.channel.probe_folders()
        self.environment = os.environ | {VARIABLE: self.channel.path}

    def run(self, script, *flags, **options):
        """Its exit code, stdout and stderr."""
        options = {"env": self.environment, "timeout": PATIENCE_SECONDS, **options}
        command = [sys.executable, *flags, "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        return result.returncode, result.stdout, result.stderr

    def ask(self, pid, seconds=PATIENCE_SECONDS):
        """Its threads, or None."""
        answer = ask_for_stacks([pid], [self.folder], seconds).get(pid)
        return answer and answer.threads

    @contextlib.contextmanager
    def asking_everyone(self):
        """Without a pause. Gives a list that gains the PID of each answer."""
        answered, is_over = [], threading.Event()

        def ask():
            while not is_over.is_set():
                names = (name for name in os.listdir(self.folder) if name.endswith(".socket"))
                pids = [int(name.partition(".")[0]) for name in names]
                answered.extend(ask_for_stacks(pids, [self.folder], 0.1))

        (asker := threading.Thread(target=ask)).start()
        try:
            yield answered
        finally:
            is_over.set()
            asker.join()
