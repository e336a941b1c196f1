"""Runs a script of `heaps/` with a probe, and takes censuses of it."""

import contextlib
import subprocess
import sys
from pathlib import Path

from runvitals.injob.probe.client import ask_for_holders

from support import PATIENCE_SECONDS
from support.probed import Probed

HEAPS = Path(__file__).with_name("heaps")


class Walked:
    """The script prints a line when it is ready, and answers each line with another."""

    def __init__(self, probed, process):
        self.probed, self.process = probed, process
        self.greeting = self._read()

    def tell(self, line=""):
        print(line, file=self.process.stdin, flush=True)
        return self._read()

    def census(self, pid=None):
        pid = pid or self.process.pid
        return ask_for_holders([pid], [self.probed.folder], 3 * PATIENCE_SECONDS)[pid]

    def holders(self, pid=None):
        return {each.name: each for each in self.census(pid).holders}

    def _read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.strip()


@contextlib.contextmanager
def walked(script, *arguments, **variables):
    """It must end well and in silence, once its stdin is closed."""
    probed = Probed()
    command = [sys.executable, HEAPS / f"{script}.py", *arguments]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=probed.environment | variables, text=True, **pipes) as job:
        try:
            yield Walked(probed, job)
            assert (job.communicate(timeout=3 * PATIENCE_SECONDS)[1], job.returncode) == ("", 0)
        finally:
            job.kill()
            probed.channel.close()
